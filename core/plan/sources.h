#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// A plan that holds only its source: one checkpoint from its root, or several as one tree, each from its
/// own root and under its prefix. Of several, at least one must have one of `roots`; the others use the
/// root that is detected, which is a problem where they have several. `strengths` are the recipe's.
Plan planWithSource(const std::vector<PlanSource> &sources, const std::vector<std::string> &roots,
                    const std::vector<double> &strengths, const Context &context);

/// Whether its source is such a tree of several.
inline bool joinsSources(const Plan &plan)
{
    return !plan.inputs.empty() && plan.inputs.front() != plan.source.checkpoint();
}

} // namespace tensorgraft
