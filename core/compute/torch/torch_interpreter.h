#pragma once

#include "core/compute/interpreter.h"

namespace tensorgraft::compute {

std::unique_ptr<Interpreter> makeTorchInterpreter(int gpu);

} // namespace tensorgraft::compute
