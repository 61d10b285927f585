#pragma once

#include "core/tensor/shape.h"

#include <map>
#include <string_view>

// The notation of einops: "(h d) c -> c h d". Each function throws Error for what does not fit.
namespace tensorgraft {

/// The names that make up one axis of a tensor; none for an axis of size one.
using AxisGroup = std::vector<std::string>;
using AxisGroups = std::vector<AxisGroup>;
using AxisSizes = std::map<std::string, std::int64_t>;

/// Both sides hold the same names, once each.
struct AxisPattern {
    AxisGroups left;
    AxisGroups right;
};

AxisPattern parseAxisPattern(std::string_view text);

/// Gives a name to each axis that `...` stands for when `side`, one of the pattern's, has this rank.
AxisPattern withoutEllipsis(const AxisPattern &pattern, const AxisGroups &side, std::size_t rank);

std::vector<std::string> axesOf(const AxisGroups &side);

/// Whether a shape for this side would tell all the sizes that are not known.
bool settlesSizes(const AxisGroups &side, const AxisSizes &known);
/// Adds the sizes that `shape` tells, and checks the others against it. `side` has no ellipsis.
void solveSizes(const AxisGroups &side, const Shape &shape, AxisSizes &sizes);

} // namespace tensorgraft
