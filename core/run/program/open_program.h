#pragma once

#include "core/run/program/program.h"

namespace tensorgraft {

/// Opens a `.pt2` file. Its graph is functional, and has the dtypes that it was exported with. Example inputs
/// that the file lacks are made from their shapes. Loads LibTorch, for the ops' schemas. Throws FileError.
ProgramPtr openProgram(const std::string &path, const Context &context = {});

} // namespace tensorgraft
