#pragma once

#include "core/jobs/output_guard.h"
#include "core/jobs/policy.h"

// The steps that all jobs take to write a checkpoint.

namespace tensorgraft::jobs {

/// Guards the output, and moves the conversion's diagnostics to the log. Returns whether something would be
/// replaced. `original` is as for checkOtherWeights().
bool checkWriting(Conversion &conversion, const InputFiles &inputs, const Checkpoint *original, Log &log);

/// Returns the paths written: none when the log has a problem, from before or from the values. `context`
/// reports to that log.
std::vector<std::string> write(const Conversion &conversion, const InputFiles &inputs, const Log &log,
                               const Context &context);

/// Of all that a checkpoint holds, as it is.
Conversion conversionOf(const CheckpointPtr &content, const OutputRequest &output);

} // namespace tensorgraft::jobs
