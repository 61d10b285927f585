#pragma once

#include "core/run/samples.h"

namespace tensorgraft {

/// Which inputs go to which argument of a model's `forward`.
struct ArgumentBinding {
    /// For each argument, with its name removed from theirs.
    std::vector<KeyedTensors> arguments;
    KeyedTensors unused;
};

/// By name, or by position for inputs called 0, 1 and so on. The first argument that is required also takes
/// one called `input`, or where no name fits, them all. Throws Error, naming `model`, when a required
/// argument is left without one.
ArgumentBinding bindInputs(const Samples &samples, const std::vector<compute::Argument> &arguments,
                           std::string_view model);

/// Without the inputs that no argument takes.
Samples takenBy(const Samples &samples, const std::vector<compute::Argument> &arguments,
                std::string_view model);

} // namespace tensorgraft
