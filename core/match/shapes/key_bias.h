#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

/// Many models give their queries and values a bias and their keys none, since softmax cancels it. Links
/// those two with a fused bias of all three, among the layers that are `left` and beside a weight that
/// `links` has.
TensorLinks linksAroundKeyBias(const ModelPair &models, const std::array<Layers, 2> &left,
                               const TensorLinks &links, const Context &context);

} // namespace tensorgraft::matching
