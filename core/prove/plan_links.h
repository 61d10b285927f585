#pragma once

#include "core/match/assign/find_links.h"
#include "core/plan/plan.h"
#include "core/prove/trace/models.h"

namespace tensorgraft::proving {

/// Puts a recipe's links in the place of the matcher's, which become their alternatives. Rules whose ops hold
/// expressions or run across layers are left to the matcher. Returns whether anything changed.
bool startFromPlan(const Recipe &recipe, const Plan &plan, const Models &models, matching::TensorLinks &links);

} // namespace tensorgraft::proving
