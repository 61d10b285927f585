// Eight bits: `weight._data` and `weight._scale`. Four or two: `weight._data._data` holds the first rows in
// its lowest bits and later rows in higher ones, and `weight._shift` is a zero point, or if floating is
// subtracted last. Long rows are cut into groups first, and their length is not stored.

#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/ops/element_wise.h"
#include "core/ops/parts.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

TensorPtr decodedBytes(const Parts &parts)
{
    const TensorPtr codes = parts.at("weight");
    const TensorPtr scales = parts.at("scale");
    if (!isFloat8(codes->dtype()) && codes->dtype() != DType::Int8)
        throw Error(describe(*codes) + " is neither float8 nor int8");
    return cast(decoded(placed({.codes = codes, .scales = scales}, {})), productType(*scales));
}

Decoder packedDecoder(Draft &draft, const TensorPtr &bias)
{
    const Shape shape = draft.parts().at("weight")->shape();
    const std::int64_t rows = draft.parts().at("scale")->count();
    std::vector<int> fitting = {4, 2};
    std::erase_if(fitting, [&](int bits) {
        return shape.size() < 2 || blockCounts({rows}, {8 / bits})[0] != shape[0];
    });
    if (fitting.size() != 1)
        throw Error(fmt::format("{} with {} scales does not tell its bits", formatShape(shape), rows));
    const int bits = fitting[0];
    draft.composite().encoding = fmt::format("quanto int{}", bits);
    const bool mayBeGroups = shape.size() == 2 && shape[1] % 32 == 0 && shape[1] <= 128;
    if (mayBeGroups && !(bias && bias->count() == rows))
        throw Error("quanto does not store the shape of a weight that it has cut into groups");

    return [bits](const Parts &parts) {
        const TensorPtr packed = parts.at("weight");
        const TensorPtr scales = parts.at("scale");
        const TensorPtr shifts = parts.at("shift");
        if (packed->dtype() != DType::UInt8 || packed->rank() < 2 || shifts->shape() != scales->shape())
            throw Error(fmt::format("{} and shifts of {} do not fit", describe(*packed), describe(*shifts)));
        const std::int64_t perByte = 8 / bits;
        const TensorPtr apart =
            reshaped(unpackedRows(reshaped(packed, {packed->count()}), bits, packed->count() * perByte),
                     {packed->count(), perByte});
        const Shape padded = withSizes(packed->shape(), 0, 1, {packed->shape()[0] * perByte});
        const TensorPtr codes = sliced(reshaped(permuted(apart, {1, 0}), padded), 0, 0, scales->count());
        const bool isSubtracted = isFloating(shifts->dtype());
        const BlockScaled weight =
            placed({.codes = codes, .scales = scales, .zeros = isSubtracted ? nullptr : shifts}, {});
        const DType dtype = productType(*scales);
        const TensorPtr scaled = cast(decoded(weight), dtype);
        return isSubtracted
                   ? cast(elementWise(Function::Subtract, {scaled, reshaped(shifts, weight.scales->shape())}),
                          dtype)
                   : scaled;
    };
}

} // namespace

void findQuanto(Search &search)
{
    bool isQuanto = false;
    search.forEachNarrow([&](const std::string &data, const Tensor &tensor) {
        if (!data.ends_with("._data"))
            return;
        const bool isPacked = data.ends_with("._data._data");
        const std::string key = withoutSuffix(data, isPacked ? "._data._data" : "._data");
        if (leafOf(key) != "weight" && !search.tensor(key + "._scale"))
            return;
        isQuanto = true;
        Draft draft(search, key,
                    isPacked                   ? "quanto"
                    : isFloat8(tensor.dtype()) ? "scaled float8"
                                               : "scaled int8");
        draft.take("weight", data);
        draft.take("scale", key + "._scale");
        if (isPacked && !draft.take("shift", key + "._shift"))
            draft.take("shift", key + "._zeropoint");
        draft.takeByProducts();
        draft.finish([&] {
            return isPacked ? packedDecoder(draft, search.tensor(layerOf(key) + "bias"))
                            : Decoder(decodedBytes);
        });
    });
    if (!isQuanto)
        return;
    // Its norms keep a plain weight, and quantise only their outputs.
    for (const Item &item : search.checkpoint().items()) {
        if (leafOf(item.key) != "output_scale")
            continue;
        const std::string layer = layerOf(item.key);
        const TensorPtr weight = search.tensor(layer + "weight");
        if (!weight || bitsOf(weight->dtype()) <= 8 || !search.tensor(item.key) ||
            !search.tensor(layer + "input_scale"))
            continue;
        Draft draft(search, layer + "weight", "activation scales");
        draft.take("weight", layer + "weight");
        draft.takeByProducts();
        draft.finishWith([](const Parts &parts) { return parts.at("weight"); });
    }
}

} // namespace tensorgraft::encodings
