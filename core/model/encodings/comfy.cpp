// ComfyUI writes a layer's format as JSON, in the tensor `comfy_quant` or in the metadata. Its NVFP4 has
// ModelOpt's keys, but the first code is in the high half of a byte, and the scales are swizzled.

#include "core/base/json.h"
#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft::encodings {
namespace {

constexpr std::string_view metadataName = "_quantization_metadata";

/// The formats in the metadata.
class Listed {
public:
    explicit Listed(const std::string *text)
    {
        try {
            m_all = text ? parseJson(*text) : Value();
        } catch (const Error &) {
            // Then it lists nothing, which is an obstacle for the layers that need it.
            return;
        }
        for (const Field &layer : fieldsOf(fieldOf(m_all, "layers")))
            m_byLayer.emplace(layer.name, &layer.value);
    }

    /// A layer may be listed without the prefix of its network.
    const Value *find(std::string_view layer) const
    {
        layer.remove_suffix(layer.empty() ? 0 : 1);
        while (true) {
            if (const auto entry = m_byLayer.find(layer); entry != m_byLayer.end())
                return entry->second;
            const std::size_t separator = layer.find_first_of("./");
            if (separator == std::string_view::npos)
                return nullptr;
            layer.remove_prefix(separator + 1);
        }
    }

private:
    Value m_all;
    std::unordered_map<std::string_view, const Value *> m_byLayer;
};

TensorPtr decodedScaled(const Parts &parts)
{
    const TensorPtr codes = parts.at("weight");
    if (!isFloat8(codes->dtype()) && codes->dtype() != DType::Int8)
        throw Error(describe(*codes) + " does not have the dtype of its format");
    return decoded(placed({.codes = codes, .scales = parts.at("scale")}, {}));
}

TensorPtr decodedMxfp8(const Parts &parts)
{
    const TensorPtr codes = sameBitsAs(parts.at("weight"), DType::Float8E4M3FN);
    const Shape counts = blockCounts(shapeWithRank(*codes, 2), {32});
    const TensorPtr scales = scaleValues(unswizzled(parts.at("scale"), counts[0], counts[1]));
    return cast(decoded({.codes = codes, .scales = scales, .block = {32}}), DType::BFloat16);
}

TensorPtr decodedNvfp4(const Parts &parts)
{
    const TensorPtr bytes = parts.at("weight");
    const Shape counts = blockCounts(shapeWithRank(*bytes, 2), {8});
    const TensorPtr scales = unswizzled(parts.at("scale"), counts[0], counts[1]);
    return decodedFloat4(bytes, nvfp4Scales(scales, parts.at("global scale")), 16, Nibbles::HighFirst);
}

Decoder decoderFor(Draft &draft, const Value &layer)
{
    const std::string format = textOf(layer.isText() ? layer : fieldOf(layer, "format"));
    if (fieldOf(layer, "convrot") == Value(true) ||
        fieldOf(fieldOf(layer, "params"), "convrot") == Value(true))
        throw Error("it was rotated before it was quantised (convrot)");
    Composite &composite = draft.composite();
    if (format == "nvfp4" || format == "mxfp8") {
        composite.encoding = format == "nvfp4" ? "NVFP4" : "MXFP8";
        composite.settings.set("layout", "ComfyUI");
        return format == "nvfp4" ? decodedNvfp4 : decodedMxfp8;
    }
    if (format != "float8_e4m3fn" && format != "float8_e5m2" && format != "int8_tensorwise")
        throw Error(fmt::format("ComfyUI's format '{}' is not known", format));
    if (draft.parts().find("global scale"))
        throw Error(fmt::format("ComfyUI's format '{}' has no weight_scale_2", format));
    composite.encoding = format == "int8_tensorwise" ? "scaled int8" : "scaled float8";
    return decodedScaled;
}

} // namespace

std::string comfyMarkerAbove(const Search &search, std::string_view key)
{
    for (std::string layer = layerOf(key);; layer = layerOf(withoutSuffix(layer, "."))) {
        if (search.checkpoint().find(layer + "scaled_fp8"))
            return layer + "scaled_fp8";
        if (layer.empty())
            return {};
    }
}

void findComfy(Search &search)
{
    const std::string *metadata = search.metadata(metadataName);
    const Listed listed(metadata);
    search.forEachNarrow([&](const std::string &key, const Tensor & /*tensor*/) {
        if (leafOf(key) != "weight")
            return;
        const std::string layer = layerOf(key);
        const Value *entry = listed.find(layer);
        const bool needsEntry = metadata && search.tensor(key + "_scale_2");
        if (!entry && !needsEntry && !search.tensor(layer + "comfy_quant"))
            return;
        Draft draft(search, key, "ComfyUI");
        draft.take("weight", key);
        if (!draft.take("scale", key + "_scale"))
            draft.take("scale", layer + "scale_weight");
        draft.take("global scale", key + "_scale_2");
        draft.takeByProducts();
        draft.take("marker", comfyMarkerAbove(search, key));
        draft.takeUnknownParts();
        if (entry)
            draft.composite().metadata = {std::string(metadataName)};
        else if (!draft.parts().find("comfy_quant"))
            draft.refuse(fmt::format("the file's {} does not give its format", metadataName));
        draft.finish([&] { return decoderFor(draft, entry ? *entry : draft.readJson("comfy_quant")); });
    });
}

} // namespace tensorgraft::encodings
