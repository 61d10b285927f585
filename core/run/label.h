#pragma once

#include "core/engine/conversion.h"
#include "core/run/trial.h"

namespace tensorgraft {

struct Labelling {
    RunReport report;
    /// What was written; null when the report has problems.
    CheckpointPtr batch;
};

/// Writes the inputs as `input`, the teacher's outputs as `target`, and whatever else their file holds.
/// Without a teacher, the file's content is written as it is. Progress counts samples.
Labelling label(const Trial &trial, const OutputRequest &output, const Context &context);

} // namespace tensorgraft
