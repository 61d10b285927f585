#pragma once

#include "core/jobs/options.h"
#include "core/plan/plan.h"

namespace tensorgraft::jobs {

/// Turns --drop-layers and --add-tokens into the request's recipe. Throws Error.
void applyShortcuts(const Options &options, PlanRequest &request);

} // namespace tensorgraft::jobs
