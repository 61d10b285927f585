// A float8 or int8 weight under its own key, and beside it a factor for the whole, each row or each block.
// A `weight_scale_inv` is such a factor too, despite its name.

#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tensorgraft::encodings {
namespace {

constexpr std::array knownMethods = {"", "fp8", "mxfp8", "fbgemm_fp8", "compressed-tensors", "modelopt"};

bool mayHoldCodes(const std::string &key, const Tensor &tensor)
{
    if (isFloat8(tensor.dtype()))
        return tensor.dtype() != DType::Float8E8M0FNU;
    return tensor.rank() >= 2 && (tensor.dtype() == DType::Int8 || leafOf(key) == "weight");
}

/// A layer's bare `scale` is most often a parameter of its own, as in a norm.
std::string layersScaleOf(const Search &search, const std::string &key, const Tensor &weight)
{
    const bool isWeight = leafOf(key) == "weight";
    if (isFloat8(weight.dtype()) ? !isWeight && weight.rank() < 2 : !isWeight)
        return {};
    for (const char *name : {"scale", "scales"}) {
        std::string scale = layerOf(key) + name;
        const Item *item = search.checkpoint().find(scale);
        // One that was cast along with the weight is such a parameter.
        if (item && item->isTensor() && item->tensor()->dtype() != weight.dtype())
            return scale;
    }
    return {};
}

/// Why the product of the two may not be the weight, or empty.
std::string doubtAbout(const std::string &key, const Tensor &weight, const std::string &scale,
                       const Tensor &scales, const std::string &method)
{
    if (std::ranges::find(knownMethods, method) == knownMethods.end())
        return fmt::format("the quant_method '{}' is not known", method);
    const bool isWeight = leafOf(key) == "weight";
    const bool isLayers =
        (leafOf(scale) == "scale" || leafOf(scale) == "scales") && layerOf(scale) == layerOf(key);
    if ((isLayers && !isWeight) || scales.dtype() == weight.dtype())
        return fmt::format("{} may be its scale, or a parameter of its own", scale);
    if (!isWeight && scales.rank() == 1 && scales.count() > 1 && weight.rank() == 2 &&
        weight.shape()[0] == weight.shape()[1])
        return fmt::format("{} may be for its rows or for its columns", scale);
    if (isFloat8(weight.dtype()))
        return {};
    // Two codes in a byte, EETQ's interleaved rows, or Keras's scales, which divide.
    const bool mayBeOther =
        !isWeight || scale == key + "_scales" || scale == key + "_scale_inv" || bitsOf(scales.dtype()) == 8;
    if (weight.dtype() != DType::Int8 || (mayBeOther && method.empty()))
        return fmt::format("no known config says how {} with the scale {} is packed",
                           dtypeName(weight.dtype()), scale);
    return {};
}

Decoder decoderFor(Draft &draft, bool isFineGrained)
{
    const BlockRule rule = blockRuleOf(draft.scheme());
    const auto weightOf = [rule](const Parts &parts) {
        return placed({.codes = parts.at("weight"),
                       .scales = scaleValues(parts.at("scale")),
                       .zeros = parts.find("zero point"),
                       .blockOfColumn = parts.find("g_idx")},
                      rule);
    };
    const BlockScaled weight = weightOf(draft.parts());
    if (evenBlock(weight.codes->shape(), weight.scales->shape()) != weight.block && !rule.stated.empty())
        draft.composite().settings.set("block", Value::listOf(weight.block));
    // Its loaders round each scale to a power of two, whatever dtype it is stored in.
    if (const Value &format = fieldOf(draft.scheme().config, "scale_fmt"); format == Value("ue8m0"))
        draft.composite().settings.set("scale_fmt", format);
    // transformers multiplies in float32, and the others in the dtype of the scales.
    return [=](const Parts &parts) {
        return cast(decoded(weightOf(parts)),
                    isFineGrained ? DType::Float32 : productType(*parts.at("scale")));
    };
}

} // namespace

std::string ownScaleOf(const Search &search, const std::string &key)
{
    for (const char *suffix : {"_scale", "_scale_inv", "_scales", ".scale", "_weight_scale"}) {
        if (search.tensor(key + suffix))
            return key + suffix;
    }
    for (const char *prefix : {"scale_", "qscale_"}) {
        if (std::string scale = layerOf(key) + prefix + std::string(leafOf(key)); search.tensor(scale))
            return scale;
    }
    return {};
}

void findScaled(Search &search)
{
    search.forEachNarrow([&](const std::string &key, const Tensor &weight) {
        if (!mayHoldCodes(key, weight))
            return;
        std::string scale = ownScaleOf(search, key);
        if (scale.empty())
            scale = layersScaleOf(search, key, weight);
        const Item *scales = scale.empty() ? nullptr : search.checkpoint().find(scale);
        if (!scales || !scales->isTensor())
            return;
        Draft draft(search, key,
                    isFloat8(weight.dtype()) ? "scaled float8"
                                             : fmt::format("scaled {}", dtypeName(weight.dtype())));
        draft.refuse(doubtAbout(key, weight, scale, *scales->tensor(), draft.scheme().method));
        draft.take("weight", key);
        draft.take("scale", scale);
        draft.takeZerosAndGroups();
        draft.takeByProducts();
        draft.take("marker", comfyMarkerAbove(search, key));
        draft.takeUnknownParts();
        draft.finish([&] {
            return decoderFor(draft, scale.ends_with("_scale_inv") || draft.scheme().method == "fp8");
        });
    });
}

} // namespace tensorgraft::encodings
