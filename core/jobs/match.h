#pragma once

#include "core/jobs/inputs.h"
#include "core/jobs/result.h"
#include "core/match/match.h"

namespace tensorgraft::jobs {

struct MatchRequest {
    /// One source and a target. The recipe counts only for its roots.
    PlanRequest files;
    MatchOptions options;
    /// Where to write the recipe; empty for nowhere.
    std::string output;
    bool force = false;
    /// Called before the first file is made, if any is. May be empty.
    std::function<void()> beforeWriting;
};

/// From --values, --output and --force.
MatchRequest matchRequestFrom(const Options &options, PlanRequest files);

struct MatchOutcome : Result {
    Rooted source;
    Rooted target;
    std::string output;
    /// A problem with the files keeps the recipe from being written. One with the mapping does not, since
    /// the recipe is where it is mended.
    bool isWritten = false;
    MatchResult found;

    Value json() const;
};

MatchOutcome run(const MatchRequest &request, const Context &context = {});

/// What is wrong with a source or a target, whatever the mapping. Throws FileError for one without tensors.
Diagnostics problemsOfMatching(const Rooted &side);
/// What would stop a conversion by the suggestions.
Diagnostics problemsOf(const MatchResult &found);

} // namespace tensorgraft::jobs
