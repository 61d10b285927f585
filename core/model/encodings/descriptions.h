#pragma once

#include "core/formats/format.h"
#include "core/model/parts/composite.h"

namespace tensorgraft {

/// Adds a problem when the format would keep the parts of these weights, but not what says how to read them.
void checkDescriptionsAreKept(const std::vector<std::shared_ptr<const Composite>> &written,
                              const Format &format, Diagnostics &diagnostics);

} // namespace tensorgraft
