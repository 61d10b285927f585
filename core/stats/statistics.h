#pragma once

#include "core/tensor/tensor.h"

#include <limits>

namespace tensorgraft {

/// The range, mean and deviation are those of the finite elements, and mean nothing when there are none.
/// A complex element counts as two real ones.
struct Statistics {
    std::int64_t finite = 0;
    std::int64_t zeros = 0;
    std::int64_t nans = 0;
    std::int64_t infinities = 0;
    double min = std::numeric_limits<double>::infinity();
    double max = -std::numeric_limits<double>::infinity();
    long double mean = 0;
    /// The sum of squared distances from the mean.
    long double spread = 0;

    std::int64_t count() const { return finite + nans + infinities; }
    /// Of the population, as NumPy's `std` is.
    double deviation() const;
    Statistics &operator+=(const Statistics &other);
};

/// One pass on all cores, with progress in bytes. Empty for a tensor that is null or holds no numbers.
std::vector<std::optional<Statistics>> statisticsOf(const Tensors &tensors, const Context &context = {});

/// Of a real tensor, on the calling thread alone.
Statistics statisticsOf(const Tensor &tensor, const Context &context = {});

} // namespace tensorgraft
