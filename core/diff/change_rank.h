#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Where in a matrix to look first.
struct Corner {
    std::int64_t row = 0;
    std::int64_t column = 0;
};

/// The rank of B - A, where it is low, stands clear of the rounding errors of both, and leaves no more than
/// those in any element. The matrices are floating, and of one shape.
std::optional<std::int64_t> findRankOfChange(const TensorPtr &a, const TensorPtr &b, Corner corner,
                                             const Context &context);

} // namespace tensorgraft
