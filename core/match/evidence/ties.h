#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/layer_tree.h"
#include "core/plan/plan.h"

// A format that cannot tie tensors stores copies, which only their values show.
namespace tensorgraft::matching {

/// The tensors that are not taken, but whose values one of the `linked` sources has too.
KeySet duplicatesIn(const LayerTree &source, const KeySet &linked, const Taken &taken, bool readsValues,
                    const Context &context);

/// A problem for each tie of the plan's target whose ends get different values.
Diagnostics brokenTies(const Plan &plan, const Context &context);

} // namespace tensorgraft::matching
