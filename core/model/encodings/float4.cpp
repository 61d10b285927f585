// Both hold two E2M1 floats in a byte, the first in the low half. MXFP4 has a power of two for every 32.
// NVFP4 has a float8 scale for every 16 and one scale for the whole, by which ModelOpt multiplies and
// compressed-tensors divides.

#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::encodings {
namespace {

TensorPtr plainMxfp4(const Parts &parts)
{
    return cast(decodedMxfp4(parts.at("weight"), parts.at("scale")), DType::BFloat16);
}

/// `X_blocks` are transformers' experts, whose plain weights are `[experts, in, out]`. `X.blocks` stay as
/// they are.
void addBlocks(Search &search, const std::string &blocks, const Tensor &tensor)
{
    const std::string stem = withoutSuffix(blocks, "blocks");
    const TensorPtr scales = search.tensor(stem + "scales");
    if (tensor.rank() < 3 || tensor.shape().back() != 16 ||
        (!scales && search.schemeOf(blocks).method != "mxfp4"))
        return;
    Draft draft(search, withoutSuffix(stem, "_"), "MXFP4");
    draft.take("weight", blocks);
    draft.take("scale", stem + "scales");
    if (stem.ends_with('.') || tensor.rank() != 4) {
        draft.finishWith(plainMxfp4);
        return;
    }
    draft.composite().settings.set("layout", "experts, in, out");
    draft.finishWith([](const Parts &parts) { return permuted(plainMxfp4(parts), {0, 2, 1}); });
}

void addPacked(Search &search, const std::string &packed)
{
    const std::string key = withoutSuffix(packed, "_packed");
    const TensorPtr scales = search.tensor(key + "_scale");
    const bool isNvfp4 =
        search.tensor(key + "_global_scale") || (scales && scales->dtype() == DType::Float8E4M3FN);
    Draft draft(search, key, isNvfp4 ? "NVFP4" : "MXFP4");
    draft.take("weight", packed);
    draft.take("scale", key + "_scale");
    draft.take("global divisor", key + "_global_scale");
    draft.takeByProducts();
    draft.takeUnknownParts();
    draft.finishWith(!isNvfp4 ? Decoder(plainMxfp4) : [](const Parts &parts) {
        const TensorPtr factors = nvfp4Scales(parts.at("scale"), parts.at("global divisor"), true);
        return cast(decodedFloat4(parts.at("weight"), factors, 16), DType::BFloat16);
    });
}

void addModelOpt(Search &search, const std::string &key, const std::string &scale)
{
    Draft draft(search, key, "NVFP4");
    draft.take("weight", key);
    draft.take("scale", scale);
    draft.take("global scale", scale + "_2");
    draft.takeByProducts();
    draft.takeUnknownParts();
    if (const std::string &method = draft.scheme().method; !method.empty() && method != "modelopt")
        draft.refuse(fmt::format("the quant_method '{}' is not known", method));
    // ComfyUI pads its scales to whole tiles, so only other shapes are surely not its.
    const Shape &counts = draft.parts().at("scale")->shape();
    if (draft.scheme().method.empty() && counts.size() == 2 && counts[0] % 128 == 0 && counts[1] % 4 == 0)
        draft.refuse("no config says whether it has ModelOpt's layout or ComfyUI's; open its whole folder");
    draft.finishWith([](const Parts &parts) {
        return decodedFloat4(parts.at("weight"), nvfp4Scales(parts.at("scale"), parts.at("global scale")),
                             16);
    });
}

/// transformers' fine-grained fp8 may keep experts in MXFP4, and then calls their bytes int8.
void addIfMxfp4(Search &search, const std::string &key, const Tensor &tensor, std::string scale)
{
    if (tensor.dtype() != DType::Float4E2M1FNx2 &&
        (tensor.dtype() != DType::Int8 || search.schemeOf(key).method != "fp8"))
        return;
    if (scale.empty() && leafOf(key) == "weight")
        scale = layerOf(key) + "scale";
    const TensorPtr scales = scale.empty() ? nullptr : search.tensor(scale);
    if (!scales)
        return;
    Draft draft(search, key, "MXFP4");
    draft.take("weight", key);
    draft.take("scale", scale);
    draft.takeByProducts();
    draft.takeUnknownParts();
    draft.finishWith([](const Parts &parts) {
        return cast(decodedFloat4(parts.at("weight"), scaleValues(parts.at("scale")), 32), DType::BFloat16);
    });
}

} // namespace

void findFloat4(Search &search)
{
    search.forEachNarrow([&](const std::string &key, const Tensor &tensor) {
        if (bitsOf(tensor.dtype()) != 8 || isFloat8(tensor.dtype()) || tensor.rank() < 2)
            return;
        if (leafOf(key) == "weight_packed")
            return addPacked(search, key);
        if (key.ends_with("_blocks") || key.ends_with(".blocks"))
            return addBlocks(search, key, tensor);
        const std::string scale = ownScaleOf(search, key);
        const TensorPtr scales = scale.empty() ? nullptr : search.tensor(scale);
        if (scales && scales->dtype() == DType::Float8E4M3FN && tensor.dtype() != DType::Int8)
            return addModelOpt(search, key, scale);
        addIfMxfp4(search, key, tensor, scale);
    });
}

} // namespace tensorgraft::encodings
