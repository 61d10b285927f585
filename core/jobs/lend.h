#pragma once

#include "core/jobs/plan.h"

// Tensors that outlive their job, for a caller who reads them later or never.
namespace tensorgraft::jobs {

/// Whoever reads one hears what is wrong with it in its file, and gets an Error once the file has changed.
struct LentTensor {
    std::string key;
    /// Keys that hold the same object are tied.
    TensorPtr tensor;
};

struct LendResult : Result {
    /// None when there is a problem.
    std::vector<LentTensor> tensors;
    /// For a file: its `format`, `root`, `other_roots`, `values` and `metadata`.
    Value fields = Value::Map();

    Value json() const;
};

struct LendRequest {
    CheckpointPtr checkpoint;
    /// Keys are relative to it. Empty for the whole file.
    std::string root;
    std::vector<std::string> allow;
};

/// The tensors as they are stored. Only what concerns the whole file is a problem here.
LendResult run(const LendRequest &request);
/// The tensors that a conversion would write, by keys relative to its root.
LendResult lendOutputOf(const PlanResult &planned);

/// Positions along one axis. The step may be negative.
struct AxisRange {
    std::int64_t start = 0;
    std::int64_t length = 0;
    std::int64_t step = 1;
};

/// Of a lent tensor: the elements in one range for each axis, in `shape`. Reads nothing.
TensorPtr partOf(const TensorPtr &lent, const std::vector<AxisRange> &ranges, Shape shape);

} // namespace tensorgraft::jobs
