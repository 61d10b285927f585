#pragma once

#include "core/plan/plan.h"
#include "core/plan/scope.h"

namespace tensorgraft {

/// Fills Plan::output from the recipe's `output`, but for the metadata. Returns the dtype for
/// floating tensors, if one is asked for.
std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope, Plan &plan);
/// Applies `output.metadata`, which may remove a stamp too, and so comes after stamping.
void settleMetadata(const PlanRequest &request, const RecipeScope &scope, Plan &plan);

} // namespace tensorgraft
