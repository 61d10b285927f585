#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// How one target tensor is filled. Keys are relative to the roots.
struct FoundLink {
    std::vector<std::string> from;
    std::string to;
    bool sure = false;
    /// What the link rests on; for a doubtful one, what is in doubt.
    std::string reason;
};

/// A generalised rule, with the links that it makes.
struct Suggestion {
    /// Its comment states the doubt, if there is one.
    Rule rule;
    bool sure = false;
    std::string reason;
    /// Empty for a `drop`, `keep` or `init`.
    std::vector<FoundLink> links;
};

/// Tensors that belong together by their names, but whose shapes differ for one reason.
struct Mismatch {
    /// "width 768 against 512 throughout: a different model size".
    std::string cause;
    std::vector<std::string> sourceKeys;
    std::vector<std::string> targetKeys;
};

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

struct MatchResult {
    std::vector<Suggestion> suggestions;
    /// Target tensors that no link fills, and source tensors that none takes.
    std::vector<std::string> missing;
    std::vector<std::string> unused;
    std::vector<Mismatch> mismatches;

    /// Whether every target tensor is filled by a sure link.
    bool isCertain() const;
};

/// Finds the rules that fill `target` from `source`. Throws Cancelled when the context is stopped.
MatchResult match(const Rooted &source, const Rooted &target, const MatchOptions &options = {},
                  const Context &context = {});

/// The text of a recipe with all the suggestions.
std::string formatMatch(const MatchResult &result, const Rooted &source, const Rooted &target);

} // namespace tensorgraft
