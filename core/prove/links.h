#pragma once

#include "core/match/assign/find_links.h"
#include "core/match/rules/match_result.h"
#include "core/prove/repair/way.h"

namespace tensorgraft::proving {

/// A way for one of the target's tensors, and what speaks for and against it.
struct JudgedWay {
    Way way;
    Evidence evidence;
    Doubts doubts;
};

using JudgedWays = std::map<std::string, JudgedWay>;

/// Writes the ways as general rules. What they leave is dealt with as the matcher does, going by its
/// `findings`.
MatchResult rulesFor(const JudgedWays &ways, const WayMaker &maker, const Rooted &target,
                     const matching::Findings &findings);

} // namespace tensorgraft::proving
