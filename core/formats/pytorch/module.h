#pragma once

#include "core/formats/containers/pickle/object.h"

#include <functional>
#include <unordered_set>

namespace tensorgraft::pytorch {

/// Whether an object is a whole pickled torch.nn.Module, be it plain, compiled or traced by fx.
bool isModule(const pickle::Object &object);

struct ModuleAttribute {
    /// "encoder.0.weight".
    std::string name;
    pickle::Slot slot = nullptr;
    /// False for a buffer that is not persistent, and for a plain attribute.
    bool isInStateDict = true;
};

struct ModuleParts {
    /// In the order of state_dict(), with the others last.
    std::vector<ModuleAttribute> tensors;
    /// The containers and objects that the modules have as attributes, without torch's own.
    std::vector<ModuleAttribute> objects;
    /// The module, and those that are registered below it.
    std::unordered_set<const pickle::Object *> modules;
};

/// `spend` is told of the work, and may throw.
ModuleParts partsOfModule(const pickle::Object &module,
                          const std::function<bool(const pickle::Object &)> &isTensor,
                          const std::function<void(std::int64_t)> &spend);

} // namespace tensorgraft::pytorch
