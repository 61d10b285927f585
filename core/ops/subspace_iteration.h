#pragma once

#include "core/ops/truncated_svd.h"

namespace tensorgraft {

/// The values of SvdFactors.
struct Approximation {
    std::vector<float> left;
    std::vector<float> right;
    Truncation truncation;

    std::int64_t bytes() const { return bytesOf(DType::Float32, std::ssize(left) + std::ssize(right)); }
};

/// Of a float32 matrix. One that is not finite is told as a problem, and gives zeros.
Approximation approximate(const Tensor &matrix, std::int64_t rank, std::uint64_t seed,
                          const Context &context);

} // namespace tensorgraft
