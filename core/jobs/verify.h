#pragma once

#include "core/jobs/trial.h"
#include "core/prove/divergence.h"

namespace tensorgraft::jobs {

struct VerifyRequest {
    static constexpr double defaultTimeLimit = 600;

    TrialRequest trial;
    Tolerance tolerance = defaultOutputTolerance;
    /// In seconds, for finding out where the models differ; without one, that is left out.
    std::optional<double> timeLimit = defaultTimeLimit;
    /// For plots. Otherwise the result has only the outputs' shapes.
    bool keepsOutputs = false;
};

VerifyRequest verifyRequestFrom(const Options &options, const Context &context);

struct VerifyResult : TrialResult {
    Tolerance tolerance;
    /// Has no outputs when a problem kept the models from running.
    Agreement agreement;
    /// In the student's order; empty unless the outputs were compared, and differ.
    Divergences divergences;

    bool ok() const { return agreement.holds() && Result::ok(); }
    Value json() const;
};

/// Runs code from the models' files. Progress counts the samples of both.
VerifyResult run(const VerifyRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
