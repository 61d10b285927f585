#pragma once

#include "core/run/export/open_model.h"
#include "core/run/trial.h"

namespace tensorgraft {

enum class InputsFor { Comparing, Training };

/// Gives each model that is no TorchScript file its program, exported for the trial's inputs. A trial without
/// inputs gets them from a model. This may run the models' code. Throws Error.
void openPrograms(Trial &trial, ModelOptions options, InputsFor purpose, const Context &context);

} // namespace tensorgraft
