#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

enum class RootOf { Source, Target };

/// Names another root, and rewrites all in the recipe that names keys, so that it does with the same tensors
/// what it did. Rules for nothing but tensors outside the new root go. For a root beside the old one, such as
/// an average of the weights, the rules stay. Throws Error where the plan would come out otherwise.
Recipe changeRoot(const PlanRequest &request, RootOf side, const std::string &root);

} // namespace tensorgraft
