#pragma once

#include "core/jobs/inputs.h"
#include "core/jobs/result.h"

namespace tensorgraft::merging {
struct RecordedMerge;
}

namespace tensorgraft::jobs {

struct PlanResult : Result {
    PlanRequest request;
    /// Its own diagnostics are not yet judged: show the result's.
    Plan plan;
    /// Null unless the recipe records the settings of a merge.
    std::shared_ptr<const merging::RecordedMerge> merge;

    Value json() const;
};
using PlanResultPtr = std::shared_ptr<const PlanResult>;

/// Reads no tensor data.
PlanResult run(PlanRequest request, const Context &context = {});

} // namespace tensorgraft::jobs
