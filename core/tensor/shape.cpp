#include "core/tensor/shape.h"

#include "core/base/error.h"

#include <fmt/format.h>

namespace tensorgraft {

std::int64_t elementCount(const Shape &shape)
{
    if (shape.size() > maxRank)
        throw Error(fmt::format("a shape has {} axes, over the limit of {}", shape.size(), maxRank));
    // Leaves room to count bits. Zeros are skipped, so that no partial product can overflow either.
    constexpr std::int64_t limit = std::int64_t{1} << 55;
    std::int64_t product = 1;
    bool empty = false;
    for (const std::int64_t size : shape) {
        if (size < 0)
            throw Error(fmt::format("the shape {} has a negative size", formatShape(shape)));
        empty = empty || size == 0;
        if (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > limit))
            throw Error(fmt::format("the shape {} is impossibly large", formatShape(shape)));
    }
    return empty ? 0 : product;
}

std::int64_t elementCount(const Shape &shape, std::size_t first, std::size_t last)
{
    std::int64_t product = 1;
    for (std::size_t axis = first; axis < last; ++axis)
        product *= shape[axis];
    return product;
}

Strides rowMajorStrides(const Shape &shape)
{
    Strides strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis > 1; --axis)
        strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
    return strides;
}

std::size_t resolveAxis(std::int64_t dim, std::size_t rank)
{
    const auto axes = static_cast<std::int64_t>(rank);
    if (dim < -axes || dim >= axes)
        throw Error(fmt::format("there is no axis {} in a tensor of rank {}", dim, rank));
    return static_cast<std::size_t>(dim < 0 ? dim + axes : dim);
}

std::string formatShape(const Shape &shape)
{
    std::string text = "[";
    for (const std::int64_t size : shape)
        text.append(text.size() > 1 ? ", " : "").append(fmt::format_int(size).c_str());
    return text += ']';
}

} // namespace tensorgraft
