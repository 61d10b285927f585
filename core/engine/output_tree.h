#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// The plan's result as a tree for a writer: nested, or as one map of whole keys. Containers and names
/// keep what their own format knows about them. Adds to `diagnostics` where keys collide.
Contents assembleOutput(const Plan &plan, bool nests, Diagnostics &diagnostics);

} // namespace tensorgraft
