#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// One source from its root, or several as one tree, each from its own root and under its prefix.
/// With several, a source that has none of `roots` uses the one that is detected.
Rooted combineSources(const std::vector<PlanSource> &sources, const std::vector<std::string> &roots);

} // namespace tensorgraft
