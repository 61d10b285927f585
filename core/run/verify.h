#pragma once

#include "core/run/agreement.h"
#include "core/run/trial.h"

namespace tensorgraft {

/// Runs the student, and compares its outputs with the teacher's or the stored ones. Progress counts the
/// samples of both models.
Agreement verify(Participants &models, const Trial &trial, const Tolerance &tolerance,
                 const Context &context);

} // namespace tensorgraft
