#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Converts between real dtypes (see isReal()), with torch's results. Where torch's result is
/// undefined, as for a float outside an integer's range, the nearest value is used.
/// Returns whether a value did not fit: it overflowed, or an infinity, a NaN or a sign was lost.
bool castElements(const std::byte *in, DType from, std::byte *out, DType to, std::int64_t count);

/// The dtype of the real and the imaginary part; any other than a complex one is returned as it is.
DType componentType(DType dtype);

/// Lazy; reading reports a problem when a value does not fit, or all turn to zero. Throws Error for a cast
/// that has no meaning, or that would drop an imaginary part.
TensorPtr cast(TensorPtr base, DType dtype);

/// Any real tensor's elements as float or double.
std::vector<float> readFloats(const Tensor &tensor, std::int64_t first, std::int64_t count,
                              const Context &context = {});
std::vector<double> readDoubles(const Tensor &tensor, std::int64_t first, std::int64_t count,
                                const Context &context = {});

/// `value` everywhere.
TensorPtr constantTensor(DType dtype, const Shape &shape, double value);

} // namespace tensorgraft
