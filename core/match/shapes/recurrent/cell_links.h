#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/mismatch.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

/// What paired recurrent cells leave beside their links.
struct CellFindings {
    /// The target's biases that must be zero.
    Keys zeros;
    /// Cells that compute different functions.
    std::vector<Mismatch> mismatches;
    /// The tensors of paired cells that get no link, and must get none from the search either.
    Taken withheld;

    /// For after the search.
    void release(Taken &taken) const;
};

/// Links the recurrent cells of both models gate by gate, apart from what is taken, and takes the zeros and
/// what it withholds. `links` comes with what the values showed, and gains the new ones in place of those
/// that explain only a part of a cell.
CellFindings linkCells(const ModelPair &models, const std::array<std::vector<Entry>, 2> &entries,
                       const TensorLinks &known, TensorLinks &links, Taken &taken, const Context &context);

} // namespace tensorgraft::matching
