#pragma once

#include "core/run/agreement.h"
#include "core/run/trial.h"

namespace tensorgraft {

struct Training {
    compute::Optimisation optimisation;
    std::int64_t steps = 500;
    /// The share of the samples that is never trained on. At 0, the error is measured on all of them.
    double heldOut = 0.1;
    /// Patterns of the tensors that stay as they are.
    std::vector<std::string> freeze;
};

/// The student as it was after some steps, measured on the held-out samples.
struct Measurement {
    std::int64_t step = 0;
    double loss = 0;
    Agreement agreement;
};

/// A point of the loss curve. Step 0 has no training loss, and starts the curve again after a full GPU.
struct CurvePoint {
    std::int64_t step = 0;
    std::optional<double> loss;
    std::optional<double> heldOutLoss;
};

struct Distillation {
    enum class End { Finished, Cancelled, Diverged };

    Diagnostics diagnostics;
    End end = End::Finished;
    std::int64_t trainingSamples = 0;
    std::vector<std::int64_t> heldOutSamples;
    std::vector<CurvePoint> curve;
    Measurement before;
    /// The lowest held-out loss, which may be `before`.
    Measurement best;
    /// The student's state dict at `best`, in memory.
    CheckpointPtr weights;
};

/// Zeros, with the keys, dtypes and shapes that the trained weights will have.
CheckpointPtr likeWeightsOf(const Runner &student);

/// Trains the student on the teacher's outputs, or the stored ones. Progress counts the teacher's samples;
/// `onStep` follows the training. Once that has begun, a request to stop ends it with the best weights so
/// far.
Distillation distill(Participants &models, const Trial &trial, const Training &training,
                     const std::function<void(const CurvePoint &)> &onStep, const Context &context);

} // namespace tensorgraft
