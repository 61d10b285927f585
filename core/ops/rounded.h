#pragma once

#include "core/tensor/tensor.h"

// Arithmetic computes in a wide dtype, and gives its result the dtype of its input. These two let a
// later op or cast start from the wide result, so that values are rounded once.
namespace tensorgraft {

/// `wide` cast to `dtype`, remembering `wide`.
TensorPtr rounded(TensorPtr wide, DType dtype);
/// What rounded() was given, or else the tensor itself.
TensorPtr unrounded(const TensorPtr &tensor);

} // namespace tensorgraft
