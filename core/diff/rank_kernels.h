#pragma once

#include "core/diff/rounding.h"

#include <span>

// The inner loops of finding the rank of a change. NaN and Inf show as a sum that is not finite.
namespace tensorgraft {

/// What A and B were last rounded to, and a change before it was added.
struct Roundings {
    Rounding a;
    Rounding b;
    Rounding change;
    /// A factor for each column of the change. It keeps the rank, and lets no column's errors drown the
    /// others'.
    std::vector<float> scales;
};

struct RowSums {
    float squares = 0;
    float variances = 0;
};

/// Writes B - A times the scales, and the variance that rounding alone gives each element of it.
RowSums subtractRow(const float *a, const float *b, std::size_t count, const Roundings &roundings,
                    float *changes, float *variances);

float weightedSum(const float *values, std::span<const float> weights);

/// The variance that a row's rest has besides that of its own rounding: `constant`, and two terms that each
/// have a factor for the row and one for each column.
struct FurtherVariance {
    float constant = 0;
    float leak = 0;
    const float *columnNoise = nullptr;
    float rowNoise = 0;
    const float *leverages = nullptr;
};

/// Of the squares of `rests`, each over its variance.
struct Misfit {
    float sum = 0;
    float largest = 0;
};

Misfit misfitOf(const float *rests, const float *variances, std::size_t count,
                const FurtherVariance &further);

} // namespace tensorgraft
