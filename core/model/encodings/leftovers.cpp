#include "core/model/encodings/finders.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

/// Without a config, a float8 weight with no scale is an ordinary one.
void addIfUnscaled(Search &search, const std::string &key, const Tensor &tensor)
{
    const bool isCodes =
        isFloat8(tensor.dtype()) ? tensor.dtype() != DType::Float8E8M0FNU : leafOf(key) == "weight";
    if (tensor.rank() < 2 || !isCodes)
        return;
    const std::string &method = search.schemeOf(key).method;
    if (method.empty())
        return;
    Draft draft(search, key, method);
    draft.take("weight", key);
    draft.refuse(fmt::format(
        "its config says that it is quantised by {}, and no scale that is known lies beside it", method));
    draft.takeByProducts();
    draft.takeUnknownParts();
    draft.finish({});
}

/// A weight of 16 bits or more with a quantiser's scale beside it.
void addIfScaled(Search &search, const std::string &scale)
{
    const std::string key = layerOf(scale) + "weight";
    const TensorPtr weight = search.tensor(key);
    if (!weight || !isFloating(weight->dtype()) || !search.checkpoint().find(key) || !search.tensor(scale))
        return;
    const Scheme &scheme = search.schemeOf(key);
    const std::string marker = comfyMarkerAbove(search, key);
    if (scheme.method.empty() && marker.empty() && leafOf(scale) != "weight_scale_inv")
        return;
    // compressed-tensors can save a model that is calibrated, and quantised only as it runs.
    const bool isCalibrated = scheme.method == "compressed-tensors" &&
                              (textOf(fieldOf(scheme.config, "quantization_status")) != "compressed" ||
                               textOf(fieldOf(scheme.config, "format")) == "dense");
    Draft draft(search, key, "unused scales");
    draft.take("weight", key);
    draft.take("scale", scale);
    for (const std::string suffix : {"_zero_point", "_global_scale", "_g_idx"})
        draft.take("weight" + suffix, key + suffix);
    draft.takeByProducts();
    draft.take("marker", marker);
    draft.finish([&]() -> Decoder {
        if (!isCalibrated && (draft.parts().at("scale")->count() != 1 || draft.readNumbers("scale")[0] != 1))
            throw Error(fmt::format("it is {}, so whether {} has been applied to it cannot be told",
                                    dtypeName(weight->dtype()), scale));
        return [](const Parts &parts) { return parts.at("weight"); };
    });
}

} // namespace

void findLeftovers(Search &search)
{
    search.forEachNarrow(
        [&](const std::string &key, const Tensor &tensor) { addIfUnscaled(search, key, tensor); });
    for (const Item &item : search.checkpoint().items()) {
        for (const std::string_view name : {"weight_scale", "weight_scale_inv", "scale_weight"}) {
            if (item.key.ends_with(name) && leafOf(item.key) == name)
                addIfScaled(search, item.key);
        }
    }
}

} // namespace tensorgraft::encodings
