#pragma once

#include "core/ops/generated.h"
#include "core/tensor/cast.h"

#include <algorithm>

namespace tensorgraft {

/// Whether `g` has the rank of `v`, and its size along one axis at most; all others are one.
bool holdsMagnitudes(const Shape &g, const Shape &v);

/// The Euclidean norms over the axes along which `shape`, which holds magnitudes, has size one. They are
/// float32, or float64 for such values.
TensorPtr normsOf(const TensorPtr &tensor, const Shape &shape);

/// `g * v / norm(v)` in the dtype of `v`, for a `g` that holds magnitudes.
TensorPtr foldedWeightNorm(const TensorPtr &g, const TensorPtr &v);

/// Calls `visit(position, rest, value)` for a range of elements: their position along `axis`, and their
/// row-major place among the other axes.
template <typename Visit>
void forEachAlong(const Tensor &tensor, std::size_t axis, std::int64_t first, std::int64_t count,
                  const Context &context, Visit visit)
{
    constexpr std::int64_t step = pieceElements / 8;
    const std::int64_t size = tensor.shape()[axis];
    const std::int64_t inner = elementCount(tensor.shape(), axis + 1, tensor.rank());
    for (std::int64_t at = first, end = first + count; at < end; at += step) {
        std::int64_t before = at / inner / size * inner;
        std::int64_t position = at / inner % size;
        std::int64_t after = at % inner;
        for (const double value : readDoubles(tensor, at, std::min(step, end - at), context)) {
            visit(position, before + after, value);
            if (++after < inner)
                continue;
            after = 0;
            if (++position == size) {
                position = 0;
                before += inner;
            }
        }
    }
}

} // namespace tensorgraft
