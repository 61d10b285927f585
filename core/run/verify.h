#pragma once

#include "core/run/agreement.h"
#include "core/run/trial.h"

namespace tensorgraft {

struct Verification {
    RunReport report;
    /// Has no outputs when the report has problems.
    Agreement agreement;
};

/// Runs the student, and compares its outputs with the teacher's or the stored ones. Progress counts the
/// samples of both models.
Verification verify(const Trial &trial, const Tolerance &tolerance, const Context &context);

} // namespace tensorgraft
