#pragma once

#include "core/match/wiring.h"

namespace tensorgraft::matching {

/// Many models give their queries and values a bias and their keys none, since softmax cancels it. Links
/// those two with a fused bias of all three, among the modules that are `left` and beside a weight that
/// `links` has.
Links linksAroundKeyBias(const Models &models, const std::array<Modules, 2> &left, const Links &links);

} // namespace tensorgraft::matching
