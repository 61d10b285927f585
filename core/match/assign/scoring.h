#pragma once

#include "core/match/shapes/pairing.h"
#include "core/match/structure/neighbourhood.h"

namespace tensorgraft::matching {

/// What a pair of layers needs in order to be considered.
enum class Needs { Shapes, Names, ShapesAndNames };

/// One assignment between the repeated layers of both models, with `depth` levels of blocks blanked.
std::vector<Pairing> scoreAndAssign(ModelPair &models, LayoutFinder &layouts,
                                    const std::array<Layers, 2> &layers, std::size_t depth,
                                    const Anchors &anchors, Needs needs, const Context &context);

} // namespace tensorgraft::matching
