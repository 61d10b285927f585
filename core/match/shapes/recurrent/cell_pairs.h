#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/recurrent/cell.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

struct CellPair {
    const Cell *from = nullptr;
    const Cell *to = nullptr;
    Evidence evidence;
    /// Without alternatives, which differ from link to link.
    std::optional<Doubt> doubt;
    /// Other sources for the target.
    std::vector<const Cell *> rivals;
};

/// Pairs cells of one kind and size: by the `known` links between their kernels, then by the words and the
/// numbers in their names, and the rest in their order, with a doubt.
std::vector<CellPair> pairCells(const ModelPair &models, const std::array<Cells, 2> &cells,
                                const TensorLinks &known, const Context &context);

} // namespace tensorgraft::matching
