#pragma once

#include "core/match/assign/scoring.h"

namespace tensorgraft::matching {

/// Pairs the layers of both sides: first all the instances of a repeated layer at once, then with fewer and
/// fewer numbers blanked, and at last what is left one by one. Adds the pairs to `anchors`.
std::vector<Pairing> searchPairings(ModelPair &models, LayoutFinder &layouts, std::array<Layers, 2> layers,
                                    Anchors &anchors, Needs needs, const Context &context);

} // namespace tensorgraft::matching
