#pragma once

#include "core/jobs/trial.h"

namespace tensorgraft::jobs {

struct VerifyRequest {
    TrialRequest trial;
    Tolerance tolerance = defaultOutputTolerance;
};

VerifyRequest verifyRequestFrom(const Options &options, const Context &context);

struct VerifyResult : TrialResult {
    Tolerance tolerance;
    /// Has no outputs when a problem kept the models from running.
    Agreement agreement;

    bool ok() const { return agreement.holds() && Result::ok(); }
    Value json() const;
};

/// Runs code from the models' files. Progress counts the samples of both.
VerifyResult run(const VerifyRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
