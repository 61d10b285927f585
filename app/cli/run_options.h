#pragma once

#include "app/cli/command.h"
#include "app/cli/terminal.h"
#include "core/run/agreement.h"
#include "core/run/trial.h"

// What `verify`, `label` and `distill` share.
namespace tensorgraft::cli {

/// A command's own, followed by those of the teacher, the inputs and the device.
std::vector<Parameter> withTeacherParameters(std::vector<Parameter> own);
/// The same, and those of the student and its plan.
std::vector<Parameter> withStudentParameters(std::vector<Parameter> own);

/// Reads those, the model files and the inputs' headers. Runs no model.
Trial trialFrom(const Arguments &arguments, const Context &context);

/// Throws Error, naming the option, for what is not such a number.
std::int64_t wholeNumber(const Arguments &arguments, std::string_view name, std::int64_t fallback,
                         std::int64_t least);

/// With `--device`, and progress in samples on `bar`.
Context runContext(const Arguments &arguments, Context context, ProgressBar &bar);

/// Prints the diagnostics, and returns the fields that all three reports have.
Value reportOn(const Trial &trial, const RunReport &report);
/// Adds `max_abs`, `cosine` and `top1`.
void addFigures(Value &report, const Agreement &agreement);
} // namespace tensorgraft::cli
