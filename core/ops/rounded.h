#pragma once

#include "core/tensor/tensor.h"

// Arithmetic computes in a wide dtype, and gives its result the dtype of its input. These let a
// later op or cast start from the wide result, so that values are rounded once.
namespace tensorgraft {

/// `wide` cast to `dtype`, remembering `wide`.
TensorPtr rounded(TensorPtr wide, DType dtype);
/// The same, where one kernel both computes and rounds, and gives `narrow`.
TensorPtr rounded(TensorPtr wide, const TensorPtr &narrow);
/// What rounded() was given, or else the tensor itself.
TensorPtr unrounded(const TensorPtr &tensor);

/// As permuted(), but before the arithmetic that made `tensor`, where that is possible. The result stays
/// unrounded then, and two permutations with arithmetic between them become one.
TensorPtr permutedEarly(const TensorPtr &tensor, const std::vector<std::size_t> &order);

} // namespace tensorgraft
