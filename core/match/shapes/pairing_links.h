#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

/// Turns paired layers into links between their tensors, leaving out those whose shapes do not fit, and gives
/// their doubts alternatives. A square matrix gets the layout of the others in its block, those of `known`
/// among them.
TensorLinks linksOfPairings(const ModelPair &models, LayoutFinder &layouts,
                            const std::vector<Pairing> &pairings, const TensorLinks &known,
                            const Context &context);

} // namespace tensorgraft::matching
