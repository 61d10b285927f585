#pragma once

#include "core/ops/element_wise.h"

// Arithmetic along axes, with the dtypes of the element-wise kind. It is done in fixed tiles, so that no
// result depends on the ranges that are read.
namespace tensorgraft {

/// The axes in [first, last) get size one.
TensorPtr summed(const TensorPtr &tensor, std::size_t first, std::size_t last);
/// The axis gets size one.
TensorPtr averaged(const TensorPtr &tensor, std::size_t axis);

/// [m, k] and [k, n] to [m, n].
TensorPtr matrixProduct(const TensorPtr &left, const TensorPtr &right);
/// The `matrix`, [n, m], takes the n positions along an axis to m.
TensorPtr mappedAlong(const TensorPtr &tensor, std::size_t axis, const TensorPtr &matrix);
TensorPtr identityMatrix(std::int64_t size);
TensorPtr pseudoInverse(const TensorPtr &matrix);

/// Resamples the one to three axes from `axis` on to `grid`.
TensorPtr interpolated(const TensorPtr &tensor, std::size_t axis, const Shape &grid,
                       const compute::Interpolation &how);

} // namespace tensorgraft
