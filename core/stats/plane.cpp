#include "core/stats/plane.h"

#include "core/tensor/views.h"

#include <algorithm>

namespace tensorgraft {

Plane Plane::defaultFor(const Shape &shape)
{
    std::vector<std::size_t> axes;
    for (std::size_t axis = shape.size(); axis-- > 0;)
        axes.push_back(axis);
    std::ranges::stable_partition(axes, [&](std::size_t axis) { return shape[axis] != 1; });
    Plane plane{.index = Shape(shape.size())};
    if (axes.size() == 1)
        plane.columnAxis = 0;
    if (axes.size() > 1) {
        plane.rowAxis = std::min(axes[0], axes[1]);
        plane.columnAxis = std::max(axes[0], axes[1]);
    }
    return plane;
}

Plane Plane::fittedTo(const Shape &shape) const
{
    if (shape.size() != index.size())
        return defaultFor(shape);
    Plane plane = *this;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        plane.index[axis] = std::max<std::int64_t>(0, std::min(index[axis], shape[axis] - 1));
    return plane;
}

TensorPtr Plane::of(const TensorPtr &tensor) const
{
    const Strides strides = rowMajorStrides(tensor->shape());
    const Shape corner = indexOf(0, 0);
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < corner.size(); ++axis)
        offset += corner[axis] * strides[axis];
    const auto along = [](const std::optional<std::size_t> &axis, const Shape &sizes) {
        return axis ? sizes[*axis] : 1;
    };
    return strided(tensor, offset, {along(rowAxis, tensor->shape()), along(columnAxis, tensor->shape())},
                   {along(rowAxis, strides), along(columnAxis, strides)});
}

Shape Plane::indexOf(std::int64_t row, std::int64_t column) const
{
    Shape whole = index;
    if (rowAxis)
        whole[*rowAxis] = row;
    if (columnAxis)
        whole[*columnAxis] = column;
    return whole;
}

TensorPtr asMatrix(const TensorPtr &tensor)
{
    const auto first = std::ranges::find_if(tensor->shape(), [](std::int64_t size) { return size > 1; });
    const std::int64_t rows = first == tensor->shape().end() || *first == tensor->count() ? 1 : *first;
    return reshaped(tensor, {rows, tensor->count() / rows});
}

Shape indexAt(std::int64_t offset, const Shape &shape)
{
    Shape index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        index[axis] = offset % shape[axis];
        offset /= shape[axis];
    }
    return index;
}

} // namespace tensorgraft
