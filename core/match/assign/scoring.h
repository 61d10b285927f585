#pragma once

#include "core/match/assign/search.h"

namespace tensorgraft::matching {

/// One assignment between the repeated layers of both models, with `depth` levels of blocks blanked.
std::vector<Pairing> scoreAndAssign(ModelPair &models, const std::array<Layers, 2> &layers, std::size_t depth,
                                    const Anchors &anchors, Needs needs, const Context &context);

} // namespace tensorgraft::matching
