#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

struct Repair {
    Recipe recipe;
    /// Target keys that were not asked for, and are now filled otherwise, or no longer, or for the first
    /// time. There are some only where no recipe was found that spares them.
    std::vector<std::string> alsoChanged;
    /// Source keys that reached no output, and that it now drops.
    std::vector<std::string> dropped;
};

/// The request's recipe, changed so that it makes these target keys as `model` does. An op goes into a rule
/// that is there where that will do. Plans, and reads the tensors whose rules change. Throws Error when it
/// cannot.
Repair repairLike(const PlanRequest &request, const Recipe &model, const std::vector<std::string> &keys);

} // namespace tensorgraft
