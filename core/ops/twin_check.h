#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Whether only their values can tell the two apart, and both have some.
bool areComparable(const Tensor &a, const Tensor &b);

/// `tensor`, which tells `problem` through the Context when `a` and `b` differ in the share that is read of
/// it. They must be comparable.
TensorPtr checkingTwins(TensorPtr tensor, TensorPtr a, TensorPtr b, Diagnostic problem);

} // namespace tensorgraft
