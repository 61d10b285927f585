#pragma once

#include "core/tensor/tensor.h"

// The one number that takes every element of A to B's, to within rounding, in its shortest spelling.
// Empty when there is none, or when it is so slight that noise could have made it.
// The tensors are floating, and of one shape.
namespace tensorgraft {

std::optional<double> findFactor(const Tensor &a, const Tensor &b, const Context &context);
std::optional<double> findOffset(const Tensor &a, const Tensor &b, const Context &context);

} // namespace tensorgraft
