#pragma once

#include "core/base/value.h"

namespace tensorgraft::config {

/// Whether a pattern for modules, or one in a list of them, chooses by a number.
bool namesLayers(const Value &modules);

} // namespace tensorgraft::config
