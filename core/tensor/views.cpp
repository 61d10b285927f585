#include "core/tensor/views.h"

#include "core/base/checked.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

TensorPtr reshaped(TensorPtr base, Shape shape)
{
    if (elementCount(shape) != base->count()) {
        throw Error(fmt::format("{} has {} elements, and {} has {}", formatShape(base->shape()),
                                base->count(), formatShape(shape), elementCount(shape)));
    }
    Strides strides = rowMajorStrides(shape);
    return strided(std::move(base), 0, std::move(shape), std::move(strides));
}

TensorPtr permuted(TensorPtr base, const std::vector<std::size_t> &order)
{
    const Strides baseStrides = rowMajorStrides(base->shape());
    Shape shape;
    Strides strides;
    for (const std::size_t axis : order) {
        if (axis < base->rank() && std::ranges::count(order, axis) == 1) {
            shape.push_back(base->shape()[axis]);
            strides.push_back(baseStrides[axis]);
        }
    }
    if (order.size() != base->rank() || shape.size() != base->rank()) {
        throw Error(fmt::format("{} does not name each axis of {} once",
                                formatShape({order.begin(), order.end()}), formatShape(base->shape())));
    }
    return strided(std::move(base), 0, std::move(shape), std::move(strides));
}

TensorPtr sliced(TensorPtr base, std::size_t axis, std::int64_t start, std::int64_t length, std::int64_t step)
{
    Shape shape = base->shape();
    const std::int64_t span = length <= 0 ? length : checkedAdd(checkedMultiply(length - 1, step), 1);
    if (step < 1 || !fitsWithin(start, span, shape.at(axis))) {
        throw Error(fmt::format("axis {} of {} does not hold {} positions from {}", axis, formatShape(shape),
                                length, start));
    }
    Strides strides = rowMajorStrides(shape);
    const std::int64_t offset = start * strides[axis];
    strides[axis] *= length > 1 ? step : 1;
    shape[axis] = length;
    return strided(std::move(base), offset, std::move(shape), std::move(strides));
}

Shape broadcastShape(const Shape &a, const Shape &b)
{
    Shape result = a.size() >= b.size() ? a : b;
    const Shape &shorter = a.size() >= b.size() ? b : a;
    for (std::size_t i = 0; i < shorter.size(); ++i) {
        std::int64_t &size = result[result.size() - shorter.size() + i];
        if (size != shorter[i] && size != 1 && shorter[i] != 1)
            throw Error(fmt::format("{} and {} do not broadcast", formatShape(a), formatShape(b)));
        size = size == 1 ? shorter[i] : size;
    }
    return result;
}

TensorPtr broadcast(TensorPtr base, const Shape &shape)
{
    if (broadcastShape(base->shape(), shape) != shape)
        throw Error(
            fmt::format("{} does not broadcast to {}", formatShape(base->shape()), formatShape(shape)));
    Strides strides = rowMajorStrides(base->shape());
    for (std::size_t i = 0; i < strides.size(); ++i)
        strides[i] = base->shape()[i] == 1 ? 0 : strides[i];
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return strided(std::move(base), 0, shape, std::move(strides));
}

TensorPtr repeated(const TensorPtr &base, std::size_t axis, std::int64_t times, bool each)
{
    if (times == 1)
        return base;
    Shape expanded = base->shape();
    Strides strides = rowMajorStrides(expanded);
    const auto position = static_cast<std::ptrdiff_t>(each ? axis + 1 : axis);
    expanded.insert(expanded.begin() + position, times);
    strides.insert(strides.begin() + position, 0);
    Shape shape = base->shape();
    shape.at(axis) = checkedMultiply(shape.at(axis), times);
    return reshaped(strided(base, 0, std::move(expanded), std::move(strides)), std::move(shape));
}

} // namespace tensorgraft
