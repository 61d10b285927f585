#pragma once

#include "core/base/json_rows.h"
#include "core/diff/diff.h"
#include "core/jobs/inputs.h"
#include "core/jobs/result.h"

namespace tensorgraft::jobs {

struct DiffResult : Result {
    Rooted a;
    Rooted b;
    TensorPairs pairs;
    /// These two are reported, and do not change the answer.
    std::vector<ValueChange> values;
    std::vector<ValueChange> metadata;
    /// Whether A is what a recipe makes, or several sources, and so no file.
    bool isThroughRecipe = false;
    /// One for each of `pairs`.
    std::vector<TensorDiff> diffs;
    DiffSummary summary;

    bool ok() const { return summary.disagreeing() == 0 && Result::ok(); }
    /// The rank at which `lora extract` holds every change of low rank between the two files; 0 for none.
    std::int64_t adapterRank() const;
    Value json() const;
    /// The same in two parts, for printing within the memory budget.
    Value jsonWithoutRows() const;
    JsonRows jsonRows() const;
};

struct DiffRequest {
    /// A is its source, through its recipe if that does anything, and B its target.
    PlanRequest files;
    Tolerance tolerance;

    // For a front end that shows results as they come. Each may be empty.
    /// Before anything is read, with all but `diffs` and `summary`.
    std::function<void(const DiffResult &)> onPaired;
    DiffListener onCompared;
    /// What an earlier run found for these very tensors, so that they are not read again; or null.
    std::function<const TensorDiff *(const TensorPair &)> known;
};

/// From --atol and --rtol.
DiffRequest diffRequestFrom(const Options &options, PlanRequest files);

/// Progress counts bytes.
DiffResult run(const DiffRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
