#pragma once

#include "core/plan/mapping.h"

namespace tensorgraft {

/// Fills Plan::output from the recipe's `output`, and stamps its metadata. Returns the dtype for
/// floating tensors, if one is asked for.
std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope,
                                  const Mapping &mapping, Plan &plan);

} // namespace tensorgraft
