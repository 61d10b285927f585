#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/mismatch.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

struct Findings {
    TensorLinks links;
    std::vector<Mismatch> mismatches;
    /// The target's keys of a last layer that has another number of outputs.
    KeySet newHead;
    /// The source's keys without a link whose values reach the target all the same. findLinks() leaves it
    /// empty.
    KeySet duplicates;
};

/// Links what is not taken, by names, structure, order and shapes, and takes it. `known` links guide it;
/// their methods are not looked at.
Findings findLinks(ModelPair &models, const TensorLinks &known, Taken &taken, const Context &context);

} // namespace tensorgraft::matching
