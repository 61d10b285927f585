#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Counts a real tensor's elements in equal bins from `low` to `high`, both included, as NumPy does.
/// Those outside, and NaN, are left out. `low` is below `high`.
std::vector<std::int64_t> histogramOf(const Tensor &tensor, double low, double high, std::size_t bins,
                                      const Context &context = {});

} // namespace tensorgraft
