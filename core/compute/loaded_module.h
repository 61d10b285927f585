#pragma once

#include "core/compute/module.h"

namespace tensorgraft::compute {

/// For core/compute alone. Throws Error when it does not load, and in a guest.
const Module &loadedModule();

} // namespace tensorgraft::compute
