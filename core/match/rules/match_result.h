#pragma once

#include "core/match/evidence/link_method.h"
#include "core/match/shapes/mismatch.h"

namespace tensorgraft {

/// How one target tensor is filled. Keys are relative to the roots.
struct FoundLink {
    std::vector<std::string> from;
    std::string to;
    /// Its evidence, and its doubts with their alternatives.
    LinkMethodPtr method;

    bool isSure() const { return method->isSure(); }
};

/// A generalised rule, with the links that it makes.
struct Suggestion {
    /// Its `doubt` states the doubts, and stops a conversion until the rule is settled().
    Rule rule;
    /// For people.
    std::string reason;
    /// All its links have these doubts. The alternatives are those of the first.
    Doubts doubts;
    /// Empty for a `drop`, `keep` or `init`.
    std::vector<FoundLink> links;

    bool isSure() const { return doubts.empty(); }
};

struct MatchResult {
    std::vector<Suggestion> suggestions;
    /// Target tensors that neither a link nor a tie fills, and source tensors that no link takes.
    std::vector<std::string> missing;
    std::vector<std::string> unused;
    /// Those of the missing tensors that no `keep` or `init` fills either.
    std::vector<std::string> unfilled;
    std::vector<Mismatch> mismatches;
    /// The problems and warnings that converting would meet, apart from the doubts and what is unfilled, such
    /// as a dtype that cannot be cast. Empty with a guide, whose rules come first.
    Diagnostics obstacles;
};

} // namespace tensorgraft
