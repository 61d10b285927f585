#pragma once

#include "core/tensor/tensor.h"

// The arithmetic of LoRA and DoRA. Results are lazy; each throws Error for shapes that do not
// fit.
namespace tensorgraft {

constexpr std::int64_t maxExtractedRank = 4096;

/// What alpha is divided by.
double rankDivisor(std::int64_t rank, bool isRankStabilised);

/// The rank of A, [rank, in, kernel…], and B, [out, rank, 1…].
std::int64_t rankOfHalves(const Tensor &down, const Tensor &up);

/// The product of `left`, [rows, rank], and `right`, [rank, columns], seen in a shape.
struct LowRankChange {
    TensorPtr left;
    TensorPtr right;
    Shape shape;

    TensorPtr values() const;
};

/// `scale * B @ A`, as [out, in, kernel…], or transposed as [in, out]. `scale` holds one number.
LowRankChange lowRankChange(const TensorPtr &down, const TensorPtr &up, const TensorPtr &scale,
                            bool isTransposed);

/// `base` plus one or more changes of its size, rounded() to its dtype.
TensorPtr withChanges(const TensorPtr &base, const std::vector<LowRankChange> &changes);

/// The norm at each position along `axis`. The other axes get size one.
TensorPtr normsAlong(const TensorPtr &weight, std::size_t axis);

/// DoRA's factors: what gives each position of `weight` along `axis` its magnitude.
TensorPtr magnitudeFactors(const TensorPtr &weight, const TensorPtr &magnitude, std::size_t axis);

} // namespace tensorgraft
