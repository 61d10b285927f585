#pragma once

#include "core/match/match.h"

namespace tensorgraft::jobs {

/// match(), with each weight that is stored in parts as one. The rules name plain weights; the links, like a
/// plan, name the stored tensors.
MatchResult matchWholeWeights(const Rooted &source, const Rooted &target, MatchOptions options,
                              const Context &context);

/// Does that to a result that was found for the plain weights of the two.
void showAsStored(MatchResult &result, const Rooted &source, const Rooted &target, const Context &context);

/// The weights that the target has no place for as they are stored, and that cannot be made plain.
Diagnostics undecodableWeights(const Rooted &source, const Rooted &target);

} // namespace tensorgraft::jobs
