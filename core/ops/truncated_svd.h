#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Lazy and float32. Each has the square roots of the singular values.
struct SvdFactors {
    /// [rows, rank].
    TensorPtr left;
    /// [rank, columns].
    TensorPtr right;
};

/// The best approximation of that rank to a matrix, by subspace iteration from a start that `seed` decides.
/// The matrix is read several times, and never held whole when it is large. Ranks beyond its own are zero.
SvdFactors truncatedSvd(const TensorPtr &matrix, std::int64_t rank, std::uint64_t seed);

/// Frobenius norms.
struct Truncation {
    double ofMatrix = 0;
    /// Of the matrix minus the product of its factors.
    double ofRest = 0;
};

/// A view of one of the `factors`, for which truncationOf() answers.
TensorPtr markedAsFactor(const TensorPtr &view, const SvdFactors &factors);
/// Empty for another tensor, and until the factors have been read.
std::optional<Truncation> truncationOf(const Tensor &factor);

} // namespace tensorgraft
