#pragma once

#include "core/ops/op.h"

#include <limits>

namespace tensorgraft {

/// Truncated to [low, high].
struct NormalDistribution {
    double mean = 0;
    double deviation = 1;
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
};

/// A tensor of the input's shape and dtype. Each element is a function of the call's seed and key and of
/// its own index, so any range has the same values. Throws Error for a dtype that is not floating.
TensorPtr drawnLike(const OpCall &call, const NormalDistribution &distribution);

} // namespace tensorgraft
