#pragma once

#include "core/tensor/tensor.h"

// The arithmetic of LoRA and DoRA. Results are lazy and unrounded; each throws Error for shapes that do not
// fit.
namespace tensorgraft {

/// What alpha is divided by.
double rankDivisor(std::int64_t rank, bool isRankStabilised);

/// The rank of A, [rank, in, kernel…], and B, [out, rank, 1…].
std::int64_t rankOfHalves(const Tensor &down, const Tensor &up);

/// `scale * B @ A`, as [out, in, kernel…], or transposed as [in, out]. `scale` holds one number.
TensorPtr lowRankChange(const TensorPtr &down, const TensorPtr &up, const TensorPtr &scale,
                        bool isTransposed);

/// The norm at each position along `axis`. The other axes get size one.
TensorPtr normsAlong(const TensorPtr &weight, std::size_t axis);

/// DoRA's factors: what gives each position of `weight` along `axis` its magnitude.
TensorPtr magnitudeFactors(const TensorPtr &weight, const TensorPtr &magnitude, std::size_t axis);

} // namespace tensorgraft
