#pragma once

#include "core/compute/module.h"
#include "core/tensor/tensor.h"

// Lazy tensors that LibTorch computes, in bounded memory. They take any floating dtype, start from
// unrounded() values, and are float32, or float64 when an input is. Each throws Error for other dtypes.
namespace tensorgraft {

using compute::Function;

/// The values that arithmetic starts from.
TensorPtr widened(const TensorPtr &tensor);

/// A function of one operand, or one of two folded over all from the left, with NumPy's broadcasting.
/// Reading warns when finite values give one that is not.
TensorPtr elementWise(Function function, const Tensors &operands);
TensorPtr elementWise(Function function, const TensorPtr &tensor, double number);

/// The axes in [first, last) get size one.
TensorPtr summed(const TensorPtr &tensor, std::size_t first, std::size_t last);
/// The axis gets size one.
TensorPtr averaged(const TensorPtr &tensor, std::size_t axis);

/// [m, k] and [k, n] to [m, n].
TensorPtr matrixProduct(const TensorPtr &left, const TensorPtr &right);
/// The `matrix`, [n, m], takes the n positions along an axis to m.
TensorPtr mappedAlong(const TensorPtr &tensor, std::size_t axis, const TensorPtr &matrix);
TensorPtr pseudoInverse(const TensorPtr &matrix);

/// Resamples the one to three axes from `axis` on to `grid`.
TensorPtr interpolated(const TensorPtr &tensor, std::size_t axis, const Shape &grid,
                       const compute::Interpolation &how);

} // namespace tensorgraft
