#pragma once

#include "core/recipe/recipe.h"

namespace tensorgraft::matching {

using Steps = std::vector<OpStep>;

OpStep step(std::string name, Value::Map arguments);
bool sameSteps(const Steps &a, const Steps &b);

/// For an axis of `g` groups, each with `d` positions of each of `n` parts: gathers each part, or else deals
/// the parts out to the groups. `sizes` gives two of the three.
OpStep regroupingStep(std::size_t axis, bool gathers, Value::Map sizes);

} // namespace tensorgraft::matching
