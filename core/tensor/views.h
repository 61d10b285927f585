#pragma once

#include "core/tensor/tensor.h"

// Tensors that only move the elements of others: lazy, and bit-exact for every dtype.
// Each throws Error when its arguments do not fit, and returns its input when it would change nothing.
namespace tensorgraft {

/// Element [i, j, …] is element `offset + i * strides[0] + j * strides[1] + …` of `base` in row-major
/// order. Strides may be zero, but not negative.
TensorPtr strided(TensorPtr base, std::int64_t offset, Shape shape, Strides strides);

TensorPtr reshaped(TensorPtr base, Shape shape);
/// Axis i of the result is axis `order[i]` of `base`.
TensorPtr permuted(TensorPtr base, const std::vector<std::size_t> &order);
/// `length` positions along `axis`, from `start`, `step` apart.
TensorPtr sliced(TensorPtr base, std::size_t axis, std::int64_t start, std::int64_t length,
                 std::int64_t step = 1);
/// By NumPy's rules.
TensorPtr broadcast(TensorPtr base, const Shape &shape);
/// The shape that both broadcast to.
Shape broadcastShape(const Shape &a, const Shape &b);
/// `times` copies along `axis`: of the whole (a b a b), or with `each` of each position (a a b b).
TensorPtr repeated(const TensorPtr &base, std::size_t axis, std::int64_t times, bool each = false);

TensorPtr concatenated(Tensors parts, std::size_t axis);
/// Position i along `axis` is position `indices[i]` of `base`.
TensorPtr selected(const TensorPtr &base, std::size_t axis, std::vector<std::int64_t> indices);

} // namespace tensorgraft
