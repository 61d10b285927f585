#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// A convolution's kernel.
struct FilterBank {
    /// Filters by input channels by frames by height by width.
    TensorPtr kernel;

    std::int64_t filters() const { return kernel->shape()[0]; }
    std::int64_t channels() const { return kernel->shape()[1]; }
    std::int64_t frames() const { return kernel->shape()[2]; }
    std::int64_t height() const { return kernel->shape()[3]; }
    std::int64_t width() const { return kernel->shape()[4]; }

    /// One input channel of `count` filters from `first`, as a lazy matrix of tiles, `across` in a row, which
    /// divides `count`. The frames of a filter stand one under the other.
    TensorPtr sheet(std::int64_t first, std::int64_t count, std::int64_t across, std::int64_t channel) const;
};

/// Takes torch's layout, with the window last, and that of Flax and Keras, with the window first, in two or
/// three dimensions. Empty for other shapes, and for a window of one element.
std::optional<FilterBank> asFilterBank(const TensorPtr &tensor);

} // namespace tensorgraft
