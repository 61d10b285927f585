#pragma once

#include "tests/support/tensors.h"

namespace tensorgraft::testing {

using Floats = std::vector<float>;

/// Each name with a `#` once for each of three layers. A tensor counts up from 100 times its position.
NamedTensors model(const std::vector<std::pair<std::string, Shape>> &shapes);

/// One model in two layouts, and a recipe for its layers from the first to the second.
NamedTensors fused();
NamedTensors separate();
extern const char *const splitRecipe;

} // namespace tensorgraft::testing
