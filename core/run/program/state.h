#pragma once

#include "core/run/program/program.h"
#include "core/run/weights.h"

namespace tensorgraft {

/// The tensors of the program's files, a weight in parts as one, and those that the model makes itself.
ModelState stateOf(const Program &program);

} // namespace tensorgraft
