#pragma once

#include "core/engine/conversion.h"

namespace tensorgraft {

/// The JSON of `convert`, as docs/command-line.md lists it. `files` is empty when nothing was written.
Value reportOf(const Plan &plan, const Conversion &conversion, const std::vector<std::string> &files);

} // namespace tensorgraft
