#pragma once

#include "core/diff/diff.h"

namespace tensorgraft {

/// All that `diff` finds. `diffs` has one entry for each of `pairs`.
struct CheckpointDiff {
    Rooted a;
    Rooted b;
    TensorPairs pairs;
    Diagnostics diagnostics;
    std::vector<TensorDiff> diffs;
    std::vector<ValueChange> values;
    DiffSummary summary;

    bool agrees() const { return summary.disagreeing() == 0 && !hasProblems(diagnostics); }
};

/// Compares the request's source with its target: through its recipe, or without one by name.
CheckpointDiff diffCheckpoints(const PlanRequest &request, const Tolerance &tolerance,
                               const Context &context);

/// The JSON of `diff`, as docs/diff.md lists it.
Value reportOf(const CheckpointDiff &comparison);

} // namespace tensorgraft
