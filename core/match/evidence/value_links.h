#pragma once

#include "core/match/assign/find_links.h"

// For a target that holds the source's weights, as a published conversion does.
namespace tensorgraft::matching {

/// Links the tensors that are not taken by their values alone. Constants, and values that the source holds
/// twice, are left to the names.
TensorLinks linksByValues(ModelPair &models, const Taken &taken, MatchOptions::Values when,
                          const Context &context);

/// Evaluates the plan of the links, and puts in doubt those that do not give the target's values. Returns
/// whether there were any.
bool doubtWrongValues(const ModelPair &models, TensorLinks &links, const Plan &plan, const Rooted &target,
                      const Context &context);

} // namespace tensorgraft::matching
