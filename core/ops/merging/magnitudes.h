#pragma once

#include "core/ops/merging/merged.h"

// Choosing and ranking a model's changes by their magnitude.
namespace tensorgraft::merging {

/// Keeps the magnitudes above `least`, and those equal to it that lie before `tiesEnd`.
struct Threshold {
    std::uint32_t least = 0;
    std::int64_t tiesEnd = INT64_MAX;

    /// `first` is the position of the first value.
    void apply(Floats values, std::int64_t first) const;
};

/// For each model after the base, the one that keeps exactly `kept[model - 1]` of its changes: the largest,
/// and of equal ones the first. It counts the bits of the magnitudes, in at most three passes, and sorts
/// nothing.
std::vector<Threshold> findThresholds(const Merged &merged, const std::vector<std::int64_t> &kept,
                                      const Context &context);

/// Each value's place among the magnitudes of its row, from 0 for the smallest.
void rankMagnitudes(ConstFloats values, std::size_t rowLength, Floats ranks);

} // namespace tensorgraft::merging
