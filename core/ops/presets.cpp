#include "core/ops/presets.h"

namespace tensorgraft {
namespace {

struct Preset {
    std::string_view op;
    std::string_view name;
    Value::Map arguments;
};

Preset resampling(std::string_view name, std::string_view mode, bool alignCorners, bool antialias)
{
    return {"resize_pos_embed",
            name,
            {{"mode", mode}, {"align_corners", alignCorners}, {"antialias", antialias}}};
}

} // namespace

Value::Map argumentsOfPreset(std::string_view op, std::string_view preset)
{
    static const std::vector<Preset> presets = {
        resampling("transformers", "bicubic", false, false), resampling("timm", "bicubic", false, true),
        resampling("torchvision", "bicubic", true, false), resampling("scenic", "bilinear", true, false)};
    for (const Preset &known : presets) {
        if (known.op == op && known.name == preset)
            return known.arguments;
    }
    return {};
}

} // namespace tensorgraft
