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
};

/// From --values, --output and --force.
MatchRequest matchRequestFrom(const Options &options, PlanRequest files);

struct MatchOutcome : Result {
    Rooted source;
    Rooted target;
    std::string output;
    /// A problem with the files keeps the recipe from being written. A doubt does not, since it stands in it.
    bool isWritten = false;
    MatchResult found;

    bool ok() const { return found.isCertain() && Result::ok(); }
    Value json() const;
};

MatchOutcome run(const MatchRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
