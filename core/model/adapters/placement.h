#pragma once

#include "core/model/adapters/change.h"

#include <unordered_map>

namespace tensorgraft {

/// A base's weights by plain key. One that has no value is null.
using BaseWeights = std::unordered_map<std::string, TensorPtr>;

struct PlacedModule {
    /// The weight that the module changes; empty when the base has none.
    std::string key;
    /// Its module has an obstacle where the base leaves open how it fits.
    ModuleChange change;
};

/// The key of a module's parameter among the weights, or empty.
using ParameterFinder = std::function<std::string(const AdaptedModule &, const std::string &parameter)>;

/// One for each module. PEFT takes the parameter and its orientation from the model's code, and here they
/// follow from the base's shapes.
std::vector<PlacedModule> placeModules(const std::vector<AdaptedModule> &modules, const BaseWeights &weights,
                                       const ParameterFinder &find);

} // namespace tensorgraft
