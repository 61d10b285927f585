// compressed-tensors' pack-quantized: each row of `weight_packed` is a run of codes in int32, which are the
// signed numbers plus half their range. Zero points are packed alike, but along the columns of their matrix.

#include "core/base/checked.h"
#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft::encodings {
namespace {

TensorPtr withLastAxesSwapped(const TensorPtr &tensor)
{
    if (tensor->rank() < 2)
        throw Error(describe(*tensor) + " is no matrix");
    std::vector<std::size_t> order(tensor->rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    return permuted(tensor, order);
}

int bitsFor(std::int64_t columns, std::int64_t words, const Value &config)
{
    const Value::Map &groups = fieldsOf(fieldOf(config, "config_groups"));
    std::vector<int> fitting = {1, 2, 3, 4, 5, 6, 7, 8};
    std::erase_if(fitting, [&](int bits) {
        const auto states = [&](const Field &group) {
            return fieldOf(fieldOf(group.value, "weights"), "num_bits") == Value(bits);
        };
        return blockCounts({checkedMultiply(columns, bits)}, {32})[0] != words ||
               (!groups.empty() && std::ranges::none_of(groups, states));
    });
    if (fitting.size() != 1)
        throw Error(fmt::format("rows of {} codes in {} words do not tell its bits", columns, words));
    return fitting[0];
}

Decoder decoderFor(Draft &draft)
{
    const Shape stored = draft.parts().at("weight")->shape();
    const std::vector<double> sizes = draft.readNumbers("weight_shape");
    if (stored.size() < 2 || sizes.size() < 2 || !isInteger(draft.parts().at("weight_shape")->dtype()) ||
        sizes.back() < 0 || sizes.back() > 0x1p50)
        throw Error("its weight_shape is not that of a matrix");
    const double rows = sizes[sizes.size() - 2];
    const auto columns = static_cast<std::int64_t>(sizes.back());
    const int bits = bitsFor(columns, stored.back(), draft.scheme().config);
    draft.composite().encoding = fmt::format("packed int{}", bits);

    return [=, rule = blockRuleOf(draft.scheme())](const Parts &parts) {
        const TensorPtr packed = parts.at("weight");
        const TensorPtr scales = parts.at("scale");
        if (packed->rank() < 2 || static_cast<double>(packed->shape()[packed->rank() - 2]) != rows)
            throw Error(fmt::format("its weight_shape gives {} rows, and it is {}", rows, describe(*packed)));
        BlockScaled weight{.codes = unpackedRows(packed, bits, columns),
                           .scales = scales,
                           .zeros = parts.find("zero point"),
                           .blockOfColumn = parts.find("g_idx")};
        if (weight.zeros && weight.zeros->dtype() == DType::Int32) {
            // They have the offset of the codes, which therefore drops out.
            weight.zeros = withLastAxesSwapped(
                unpackedRows(withLastAxesSwapped(weight.zeros), bits, packed->shape()[packed->rank() - 2]));
        } else {
            std::vector<float> numbers(1 << bits);
            std::iota(numbers.begin(), numbers.end(), static_cast<float>(-(1 << (bits - 1))));
            weight.table = tensorInMemory(DType::Float32, {std::ssize(numbers)}, numbers.data());
        }
        return cast(decoded(placed(weight, rule)), productType(*scales));
    };
}

} // namespace

void findPackedIntegers(Search &search)
{
    search.forEachNarrow([&](const std::string &packed, const Tensor &tensor) {
        if (leafOf(packed) != "weight_packed" || tensor.dtype() != DType::Int32)
            return;
        const std::string key = withoutSuffix(packed, "_packed");
        Draft draft(search, key, "packed integers");
        draft.take("weight", packed);
        draft.take("scale", key + "_scale");
        draft.takeZerosAndGroups();
        draft.takeByProducts();
        draft.takeUnknownParts();
        draft.finish([&] { return decoderFor(draft); });
    });
}

} // namespace tensorgraft::encodings
