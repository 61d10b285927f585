#pragma once

#include "core/model/adapters/change.h"

// Making the tensors of a target's adapter. Each gives one for each of the module's parts, where null keeps
// the target's own.
namespace tensorgraft {

/// With the meaning of `from`, in another dialect, scale or rank. Throws Error where they cannot have it.
Tensors partsMeaning(const ModuleChange &from, const ModuleChange &to);

/// Those that leave `base` as it is.
Tensors partsChangingNothing(const TensorPtr &base, const ModuleChange &to);

} // namespace tensorgraft
