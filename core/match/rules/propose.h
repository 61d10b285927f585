#pragma once

#include "core/match/assign/find_links.h"

namespace tensorgraft::matching {

struct Proposal {
    MatchResult result;
    /// Of the suggestions alone, without the target.
    std::optional<Plan> plan;
};

/// Writes the findings as rules, as general as they can be while their plan makes exactly the links that were
/// found. `taken` holds their keys, and those of the user's own rules.
Proposal propose(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                 bool standAlone, const Context &context);

/// Without its text.
Recipe recipeOf(const MatchResult &result, const Rooted &source, const Rooted &target);

} // namespace tensorgraft::matching
