#pragma once

#include "core/formats/containers/pickle/object.h"

#include <functional>

namespace tensorgraft::pytorch {

/// Whether an object is a whole pickled torch.nn.Module.
bool isModule(const pickle::Object &object);

struct ModuleTensor {
    /// "encoder.0.weight".
    std::string name;
    pickle::Slot slot = nullptr;
    /// False for a buffer that is not persistent, and for a plain attribute.
    bool isInStateDict = true;
};

/// In the order of state_dict(), with the others last. `spend` is told of the work, and may throw.
std::vector<ModuleTensor> tensorsOfModule(const pickle::Object &module,
                                          const std::function<bool(const pickle::Object &)> &isTensor,
                                          const std::function<void(std::int64_t)> &spend);

} // namespace tensorgraft::pytorch
