#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// The request's recipe, changed so that it makes these target keys as `model` does, and all others as
/// before. An op goes into a rule that is there where that will do. Plans, and reads a little. Throws Error
/// when it cannot.
Recipe repairLike(const PlanRequest &request, const Recipe &model, const std::vector<std::string> &keys);

} // namespace tensorgraft
