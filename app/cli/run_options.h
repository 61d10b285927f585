#pragma once

#include "app/cli/command.h"

// What `verify`, `label` and `distill` share.
namespace tensorgraft::cli {

/// A command's own, followed by those of the teacher, the inputs and the device.
std::vector<Parameter> withTeacherParameters(std::vector<Parameter> own);
/// The same, and those of the student and its plan.
std::vector<Parameter> withStudentParameters(std::vector<Parameter> own);

} // namespace tensorgraft::cli
