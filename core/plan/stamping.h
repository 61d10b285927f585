#pragma once

#include "core/checkpoint/item_set.h"
#include "core/plan/plan.h"
#include "core/plan/scope.h"

namespace tensorgraft {

/// Stamps the metadata of a plan whose outputs are known, and reports a source that bears the stamp of this
/// very job. `sourcesRead` are items of `seen`, which may show weights in parts as one.
void stampOutput(const PlanRequest &request, const RecipeScope &scope, const Rooted &seen,
                 const ItemSet &sourcesRead, Plan &plan, const Context &context);

} // namespace tensorgraft
