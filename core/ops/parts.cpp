#include "core/ops/parts.h"

#include "core/base/checked.h"
#include "core/tensor/sliced_early.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Each part becomes a tensor with a key, so a wrong axis must not exhaust memory.
constexpr std::int64_t maxParts = 1'000'000;

} // namespace

std::vector<std::int64_t> equalSizes(std::int64_t size, std::size_t parts)
{
    const auto count = static_cast<std::int64_t>(parts);
    if (count > maxParts)
        throw Error(fmt::format("{} parts are over the limit of {}", parts, maxParts));
    if (count <= 0 || size % count != 0)
        throw Error(fmt::format("{} does not divide into {} equal parts", size, count));
    return std::vector<std::int64_t>(parts, size / count);
}

Tensors splitInto(const TensorPtr &tensor, std::size_t axis, const std::vector<std::int64_t> &sizes)
{
    std::int64_t total = 0;
    for (const std::int64_t size : sizes)
        total = checkedAdd(total, size);
    if (total != tensor->shape()[axis]) {
        throw Error(fmt::format("the sizes {} add up to {}, but axis {} of {} has {}", formatShape(sizes),
                                total, axis, formatShape(tensor->shape()), tensor->shape()[axis]));
    }
    Tensors parts;
    std::int64_t start = 0;
    for (const std::int64_t size : sizes) {
        parts.push_back(slicedEarly(tensor, axis, start, size));
        start += size;
    }
    return parts;
}

TensorPtr stacked(const Tensors &parts, std::int64_t dim)
{
    Tensors layers;
    for (const TensorPtr &part : parts) {
        if (part->shape() != parts[0]->shape())
            throw Error(fmt::format("{} and {} cannot be stacked", describe(*parts[0]), describe(*part)));
        layers.push_back(withAxis(part, dim));
    }
    return concatenated(std::move(layers), resolveAxis(dim, parts.at(0)->rank() + 1));
}

Tensors unstacked(const TensorPtr &tensor, std::int64_t dim)
{
    const std::size_t axis = resolveAxis(dim, tensor->rank());
    const std::int64_t size = tensor->shape()[axis];
    Tensors parts = splitInto(tensor, axis, equalSizes(size, size));
    for (TensorPtr &part : parts)
        part = withoutAxis(part, dim);
    return parts;
}

TensorPtr withAxis(const TensorPtr &tensor, std::int64_t dim)
{
    Shape shape = tensor->shape();
    shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(resolveAxis(dim, shape.size() + 1)), 1);
    return reshaped(tensor, std::move(shape));
}

TensorPtr withoutAxis(const TensorPtr &tensor, std::int64_t dim)
{
    Shape shape = tensor->shape();
    const std::size_t axis = resolveAxis(dim, shape.size());
    if (shape[axis] != 1)
        throw Error(fmt::format("axis {} of {} does not have size 1", dim, formatShape(shape)));
    shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
    return reshaped(tensor, std::move(shape));
}

Shape withSizes(Shape shape, std::size_t axis, std::size_t count, const Shape &sizes)
{
    const auto first = shape.begin() + static_cast<std::ptrdiff_t>(axis);
    shape.insert(shape.erase(first, first + static_cast<std::ptrdiff_t>(count)), sizes.begin(), sizes.end());
    return shape;
}

} // namespace tensorgraft
