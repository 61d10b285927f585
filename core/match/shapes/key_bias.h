#pragma once

#include "core/match/shapes/pairing_links.h"

namespace tensorgraft::matching {

/// Many models give their queries and values a bias and their keys none, since softmax cancels it. Links
/// those two with a fused bias of all three, among the layers that are `left` and beside a weight that
/// `links` has.
TensorLinks linksAroundKeyBias(const ModelPair &models, const std::array<Layers, 2> &left,
                               const TensorLinks &links);

} // namespace tensorgraft::matching
