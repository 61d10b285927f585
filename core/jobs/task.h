#pragma once

#include "core/jobs/convert.h"
#include "core/jobs/policy.h"

// `--part I/N`: one of the tasks that write a model's folder together.
namespace tensorgraft::jobs {

struct TaskReport {};

Value jsonOf(const TaskReport &report);

/// All that follows preparing `result.conversion`. `original` is as for checkOtherWeights().
void runTask(const ConvertRequest &request, const InputFiles &inputs, const Checkpoint *original, Log &log,
             ConvertResult &result);

} // namespace tensorgraft::jobs
