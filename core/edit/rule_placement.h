#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// The plan of the request's files with another recipe.
Plan planWith(PlanRequest request, Recipe recipe);

/// Adds rules so that they take all that they match: at the end if they can, and otherwise before the first
/// rule that stands in their way. Rules that this leaves without a match are removed. `known` is the
/// request's plan, if there is one already.
Recipe placeRules(const PlanRequest &request, const std::vector<Rule> &rules, const Plan *known = nullptr);

/// Fewer rules for the same effect: rules whose `from` is one plain key become one pattern wherever they
/// cover all of a group, or a key in every layer, among `keys`. A capture may match more than a layer's
/// number, so check the plan.
std::vector<Rule> generalised(const std::vector<Rule> &rules, const std::vector<std::string_view> &keys);

} // namespace tensorgraft
