#pragma once

#include "core/engine/shares.h"
#include "core/jobs/convert.h"
#include "core/jobs/policy.h"

// `--part I/N`: one of the tasks that write a model's folder together.
namespace tensorgraft::jobs {

struct TaskReport {
    Part part;
    /// Its share, by paths in the output.
    std::vector<std::string> files;
    std::int64_t bytes = 0;
    /// By this run, and not by an earlier one.
    bool isWritten = false;
    /// The tasks without which the output does not appear.
    std::vector<std::int64_t> awaited;
    /// Where the shares wait. Empty once the output is whole.
    std::string folder;
    /// Whether the whole output is in place, and whether this run put it there.
    bool isComplete = false;
    bool hasPublished = false;
};

Value jsonOf(const TaskReport &report);

/// All that follows preparing `result.conversion`. `original` is as for checkOtherWeights().
void runTask(const ConvertRequest &request, const InputFiles &inputs, const Checkpoint *original, Log &log,
             ConvertResult &result);

} // namespace tensorgraft::jobs
