#pragma once

#include "core/model/config/weights.h"
#include "core/plan/plan.h"

namespace tensorgraft {

/// A plan's tensors as a config sees them. Their sources are keys of `described`, the target or the first
/// source, whose parts `owners` lists. With `staysAtTop`, the keys get no root.
config::Weights outputWeights(const Plan &plan, const Rooted &described, const config::PartOwners &owners,
                              bool staysAtTop);

} // namespace tensorgraft
