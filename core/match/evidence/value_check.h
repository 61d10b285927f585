#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/layer_tree.h"
#include "core/plan/plan.h"

namespace tensorgraft::matching {

/// For a target that holds the source's weights: evaluates the plan of the links, and puts in doubt those
/// that do not give the target's values. Returns whether there were any.
bool doubtWrongValues(const LayerTree &target, TensorLinks &links, const Plan &plan, const Context &context);

} // namespace tensorgraft::matching
