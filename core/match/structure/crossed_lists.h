#pragma once

#include "core/match/names/lexicon.h"
#include "core/match/structure/layer_lists.h"

namespace tensorgraft::matching {

/// One model may have a list for each kind of layer (`norm1.<i>`, `norm2.<i>`) where the other has a list of
/// blocks (`layers.<i>.norm1`). Renumbers such lists so that the block's number comes first in both, and
/// returns whether there were any. Both arrays are by side.
bool alignCrossedLists(const std::array<LayerTree *, 2> &trees,
                       const std::array<std::vector<LayerList>, 2> &lists, const Context &context);

} // namespace tensorgraft::matching
