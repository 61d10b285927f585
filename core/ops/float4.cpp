#include "core/ops/float4.h"

#include "core/base/checked.h"
#include "core/ops/block_scales.h"
#include "core/ops/parts.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft {

TensorPtr decodedFloat4(const TensorPtr &bytes, const TensorPtr &scales, std::int64_t group, Nibbles order)
{
    // By their four bits: a sign, two of exponent and one of mantissa.
    static constexpr std::array<float, 16> numbers = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                      -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
    if (bytes->rank() == 0 || bitsOf(bytes->dtype()) != 8)
        throw Error(describe(*bytes) + " does not hold rows of bytes");
    return decoded({.codes = unpackedRows(bytes, 4, checkedMultiply(bytes->shape().back(), 2), order),
                    .table = tensorInMemory(DType::Float32, {16}, numbers.data()),
                    .scales = scales,
                    .block = {group}});
}

TensorPtr decodedMxfp4(const TensorPtr &blocks, const TensorPtr &scales)
{
    constexpr std::int64_t group = 32;
    if (bitsOf(blocks->dtype()) != 8 || isFloat8(blocks->dtype()) || scales->rank() == 0 ||
        (scales->dtype() != DType::UInt8 && scales->dtype() != DType::Float8E8M0FNU)) {
        throw Error(fmt::format("blocks and scales must both be bytes, and are {} and {}", describe(*blocks),
                                describe(*scales)));
    }
    const auto withLast = [&](const Shape &sizes) {
        return withSizes(scales->shape(), scales->rank() - 1, 1, sizes);
    };
    const std::int64_t groups = scales->shape().back();
    const Shape rows = withLast({checkedMultiply(groups, group / 2)});
    if (blocks->shape() != withLast({groups, group / 2}) && blocks->shape() != rows) {
        throw Error(fmt::format("scales of {} need blocks of {}, and they are {}",
                                formatShape(scales->shape()), formatShape(withLast({groups, group / 2})),
                                formatShape(blocks->shape())));
    }
    return decodedFloat4(reshaped(blocks, rows), scaleValues(scales), group);
}

} // namespace tensorgraft
