#pragma once

#include "core/plan/mapping.h"

// What of the source does not reach the output, and whether that matters.
namespace tensorgraft {

/// A problem when weights lie beside a root that nobody named. `mend` says what to do.
void reportWeightsOutside(const Rooted &side, std::string_view mend, Diagnostics &diagnostics);

/// Where a rule joins tensors of two sources, none of the further one may be left to be copied.
void checkJoinedSources(const PlanRequest &request, Plan &plan);

/// Checks the roots of a single source and of the target.
void checkRoots(const PlanRequest &request, Plan &plan);

/// Fills Plan::dropped, unused and leftOut, and reports them. The outputs must be known.
void reportLosses(const Mapping &mapping, const ItemSet &sourcesRead, Plan &plan, const Context &context);

} // namespace tensorgraft
