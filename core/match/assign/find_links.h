#pragma once

#include "core/match/match.h"
#include "core/match/shapes/pairing_links.h"

#include <unordered_set>

namespace tensorgraft::matching {

/// The keys that need no more links.
struct Taken {
    std::unordered_set<std::string_view> sources;
    std::unordered_set<std::string_view> targets;

    void add(const TensorLinks &links);
};

struct Findings {
    TensorLinks links;
    std::vector<Mismatch> mismatches;
    /// The target's keys of a last layer that has another number of outputs.
    Keys newHead;
};

/// Links what is not taken, by names, structure, order and shapes, and takes it. `known` links guide it;
/// their methods are not looked at.
Findings findLinks(ModelPair &models, const TensorLinks &known, Taken &taken, const Context &context);

} // namespace tensorgraft::matching
