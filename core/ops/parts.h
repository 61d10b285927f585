#pragma once

#include "core/tensor/tensor.h"

// Cutting and joining, for the ops that are each other's inverse.
namespace tensorgraft {

/// `parts` sizes that add up to `size`; throws Error when it does not divide.
std::vector<std::int64_t> equalSizes(std::int64_t size, std::size_t parts);
/// Throws Error unless the sizes add up to the axis.
Tensors splitInto(const TensorPtr &tensor, std::size_t axis, const std::vector<std::int64_t> &sizes);

/// `dim` names the new axis among those of the result.
TensorPtr stacked(const Tensors &parts, std::int64_t dim);
Tensors unstacked(const TensorPtr &tensor, std::int64_t dim);

TensorPtr withAxis(const TensorPtr &tensor, std::int64_t dim);
/// Throws Error unless the axis has size one.
TensorPtr withoutAxis(const TensorPtr &tensor, std::int64_t dim);

/// `shape` with the `count` axes from `axis` on replaced by `sizes`.
Shape withSizes(Shape shape, std::size_t axis, std::size_t count, const Shape &sizes);

} // namespace tensorgraft
