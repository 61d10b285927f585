#pragma once

#include "core/match/rules/match_result.h"
#include "core/plan/plan.h"

namespace tensorgraft {

struct MatchOptions {
    enum class Values {
        /// Reads a few small tensors, and learns from all values if the target proves to share them.
        Detect,
        Always,
        /// Reads no tensor data.
        Never,
    };

    Values values = Values::Detect;
    /// The plan of the user's recipe, or null. What its rules fill, take, keep and drop is left alone, and
    /// its links guide the rest. The suggestions belong after those rules.
    const Plan *guide = nullptr;
    /// Makes every suggestion stand alone, so that any of them may be accepted, in any order. Otherwise a
    /// last `<rest...>` rule may take what the rules before it leave.
    bool independentRules = false;
};

namespace matching {
struct Findings;
}

/// Finds the rules that fill `target` from `source`. `found` gets the links behind them. Throws Cancelled
/// when the context is stopped.
MatchResult match(const Rooted &source, const Rooted &target, const MatchOptions &options = {},
                  const Context &context = {}, matching::Findings *found = nullptr);

/// The text of a recipe with all the suggestions. It names only the roots that were named: a detected one
/// stays detected, so that weights beside it still stop a conversion, in this checkpoint or another.
std::string formatMatch(const MatchResult &result, const Rooted &source, const Rooted &target,
                        const Context &context = {});

} // namespace tensorgraft
