#pragma once

#include "core/model/plain_view.h"
#include "core/plan/plan.h"

// For the weights that rules handle part by part, and those that cannot be decoded.

namespace tensorgraft {

/// Reports a part that is cast, dropped or left behind by itself. The outputs must be known. Without a
/// target, adds the weights that stay whole to Plan::composites.
void checkStoredParts(const PlainView &source, std::optional<DType> dtype, Plan &plan);

} // namespace tensorgraft
