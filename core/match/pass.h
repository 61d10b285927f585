#pragma once

#include "core/match/pair_up.h"

namespace tensorgraft::matching {

/// One assignment between the slots of both models, with `depth` levels of blocks blanked.
std::vector<Pairing> pairOnce(Models &models, const std::array<Modules, 2> &modules, std::size_t depth,
                              const Anchors &anchors, Needs needs, const Context &context);

} // namespace tensorgraft::matching
