#pragma once

#include "core/compute/module.h"
#include "core/tensor/tensor.h"

// Lazy tensors that are computed in bounded memory. They take any floating dtype, start from
// unrounded() values, and are float32, or float64 when an input is. Each throws Error for other dtypes.
namespace tensorgraft {

using compute::Function;

/// The values that arithmetic starts from.
TensorPtr widened(const TensorPtr &tensor);
/// Likewise, all in one dtype.
Tensors widenedAlike(const Tensors &tensors);

/// A function of one operand, or one of two folded over all from the left, with NumPy's broadcasting.
/// Reading reports a problem when that makes an infinity or a NaN, or every value underflows.
TensorPtr elementWise(Function function, const Tensors &operands);
TensorPtr elementWise(Function function, const TensorPtr &tensor, double number);

} // namespace tensorgraft
