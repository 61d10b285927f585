#pragma once

#include "core/jobs/trial.h"

namespace tensorgraft::jobs {

struct LabelRequest {
    /// Without a student.
    TrialRequest trial;
    OutputRequest output;
};

LabelRequest labelRequestFrom(const Options &options, const Context &context);

struct LabelResult : TrialResult {
    std::string output;
    /// What was written; null with a problem.
    CheckpointPtr batch;

    Value json() const;
};

/// Runs code from the teacher's file. Progress counts samples.
LabelResult run(const LabelRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
