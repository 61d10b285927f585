#pragma once

#include "core/base/value.h"

namespace tensorgraft {

/// The versions, by name, of the libraries that decide which files can be read.
Value::Map linkedLibraries();

} // namespace tensorgraft
