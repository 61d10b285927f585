#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// The singular values of a real matrix, the largest first, in bounded memory and without LibTorch. Where
/// both sides are longer than 1,024, only the leading 96, which then err a little on the low side. Throws
/// Error for a matrix that is not finite.
std::vector<double> singularValuesOf(const TensorPtr &matrix, const Context &context = {});

} // namespace tensorgraft
