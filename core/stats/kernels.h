#pragma once

#include "core/tensor/dtype.h"

#include <limits>
#include <span>

// The inner loops of statistics and diffs: one pass, in double precision, with the best vector instructions
// that the processor has. They do not look for NaN and Inf, which show as a sum that is not finite.
namespace tensorgraft {

struct Sums {
    double min = std::numeric_limits<double>::infinity();
    double max = -std::numeric_limits<double>::infinity();
    /// Of each value less the first, which keeps the variance exact when the mean is large.
    double shifted = 0;
    double shiftedSquares = 0;
    std::int64_t zeros = 0;
};

/// `values` is not empty.
Sums sumsOf(std::span<const float> values);
Sums sumsOf(std::span<const double> values);

template <typename Number>
struct PairSums {
    Number squaresA = 0;
    Number squaresB = 0;
    Number products = 0;
    Number squaredErrors = 0;
    Number maxError = 0;
    /// The most by which |a - b| exceeds rtol |b|, or zero.
    Number maxExcess = 0;
};

PairSums<double> pairSumsOf(std::span<const float> a, std::span<const float> b, double rtol);
PairSums<double> pairSumsOf(std::span<const double> a, std::span<const double> b, double rtol);

/// Converts the leading elements of a 16-bit floating dtype where vectors can, and returns how many.
std::size_t widenToFloats(const std::byte *in, DType dtype, float *out, std::size_t count);

} // namespace tensorgraft
