#pragma once

#include "core/jobs/trial.h"
#include "core/run/distill.h"

namespace tensorgraft::jobs {

struct DistillRequest {
    TrialRequest trial;
    Training training;
    /// Without one, the weights stay in the result, for a SaveRequest.
    std::optional<OutputRequest> output;
    std::function<void(const CurvePoint &)> onStep = [](const CurvePoint &) {};
};

DistillRequest distillRequestFrom(const Options &options, const Context &context);

struct DistillResult : TrialResult {
    /// Its curve is empty when a problem kept it from starting.
    Distillation distillation;
    /// A run that did not finish writes beside the output that was asked for.
    std::string output;
    bool isWritten = false;
    InputFiles inputs;

    bool ok() const { return distillation.end == Distillation::End::Finished && Result::ok(); }
    Value json() const;
};

/// Runs code from the models' files. Progress counts the teacher's samples. Once training has begun, a
/// request to stop ends it with the best weights so far.
DistillResult run(const DistillRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
