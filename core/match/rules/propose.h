#pragma once

#include "core/match/assign/find_links.h"
#include "core/match/rules/match_result.h"
#include "core/plan/plan.h"

namespace tensorgraft::matching {

/// Where the suggestions will stand.
enum class Placement {
    /// As a recipe of their own, in their order.
    Together,
    /// Any of them, in any order.
    Independently,
    /// Likewise, after the user's rules.
    AfterOthers,
};

struct Proposal {
    MatchResult result;
    /// Of the suggestions alone.
    std::optional<Plan> plan;
};

/// Writes the findings as rules, as general as they can be while their plan makes exactly the links that were
/// found. `taken` holds their keys, and those of the user's own rules.
Proposal propose(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                 Placement placement, const Context &context);

} // namespace tensorgraft::matching
