#pragma once

#include "core/run/agreement.h"
#include "core/run/trial.h"

namespace tensorgraft {

/// Of the outputs, in the Agreement.
enum class KeptOutputs { Shapes, Values };

/// Runs the student, and compares its outputs with the teacher's or the stored ones, batch by batch. Progress
/// counts the samples of both models.
Agreement verify(Participants &models, const Trial &trial, const Tolerance &tolerance, KeptOutputs kept,
                 const Context &context);

} // namespace tensorgraft
