#pragma once

#include "core/checkpoint/item_set.h"
#include "core/plan/plan.h"
#include "core/plan/scope.h"

namespace tensorgraft {

/// Fills Plan::output from the recipe's `output`, and stamps its metadata. Returns the dtype for
/// floating tensors, if one is asked for.
std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope,
                                  const ItemSet &sourcesRead, Plan &plan);

} // namespace tensorgraft
