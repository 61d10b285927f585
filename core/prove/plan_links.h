#pragma once

#include "core/match/assign/find_links.h"
#include "core/plan/plan.h"
#include "core/prove/trace/models.h"

namespace tensorgraft::proving {

/// Whether inputs may read only some of its elements, as of a table.
bool isReadInPart(const Side &side, const std::string &weight);
/// Whether runs would show it if these ops were wrong for the weight. They can miss a row of a table, or a
/// value that was made up.
bool runsCanShow(const std::vector<OpStep> &ops, const Side &side, const std::string &weight);

/// Puts a recipe's links in the place of the matcher's, which become their alternatives. Rules whose ops hold
/// expressions or run across layers are left to the matcher, as are those that runs cannot show. Returns
/// whether anything changed.
bool startFromPlan(const Recipe &recipe, const Plan &plan, const Models &models,
                   matching::TensorLinks &links);

} // namespace tensorgraft::proving
