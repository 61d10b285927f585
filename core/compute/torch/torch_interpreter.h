#pragma once

#include "core/compute/learner.h"

namespace tensorgraft::compute {

std::unique_ptr<Interpreter> makeTorchInterpreter(int gpu);
std::unique_ptr<Learner> makeTorchLearner(const Optimisation &how, int gpu);

} // namespace tensorgraft::compute
