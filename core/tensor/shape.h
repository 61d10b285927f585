#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tensorgraft {

using Shape = std::vector<std::int64_t>;
/// In elements.
using Strides = std::vector<std::int64_t>;

constexpr std::size_t maxRank = 64;

/// Throws Error for a negative size, too many axes, or sizes whose product overflows.
std::int64_t elementCount(const Shape &shape);
/// The product of the sizes of the axes in [first, last).
std::int64_t elementCount(const Shape &shape, std::size_t first, std::size_t last);
Strides rowMajorStrides(const Shape &shape);
/// Counts a negative `dim` from the end; throws Error when there is no such axis.
std::size_t resolveAxis(std::int64_t dim, std::size_t rank);
/// "[1, 197, 768]".
std::string formatShape(const Shape &shape);

} // namespace tensorgraft
