#pragma once

#include "core/model/parts/composite.h"
#include "core/plan/plan.h"

#include <unordered_map>

namespace tensorgraft::jobs {

/// What a stored tensor is a part of.
struct Holder {
    /// The innermost one. It keeps its checkpoint alive.
    std::shared_ptr<const Composite> weight;
    /// Whether this part holds the bulk, and so may stand for the weight in a list.
    bool isBulk = false;
};
using Holders = std::unordered_map<std::string, Holder>;

/// By whole key.
Holders holdersIn(const CheckpointPtr &checkpoint);
/// By the output's key, relative to the root.
Holders holdersIn(const Plan &plan);

} // namespace tensorgraft::jobs
