#pragma once

#include "core/match/names/lexicon.h"
#include "core/match/structure/layer_lists.h"

namespace tensorgraft::matching {

/// A decoder's stages or a pyramid's levels may be numbered from either end. Renumbers the lists whose shapes
/// run against those of their partners, and puts those in doubt that may do so unseen. Returns whether any
/// were renumbered. Both arrays are by side.
bool alignReversedLists(const std::array<LayerTree *, 2> &trees,
                        const std::array<std::vector<LayerList>, 2> &lists, const Context &context);

} // namespace tensorgraft::matching
