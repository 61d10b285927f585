#pragma once

#include "core/prove/divergence.h"
#include "core/run/trial.h"

namespace tensorgraft::jobs {

/// Where a trial's models part ways, with the rules that made the suspects. For models whose outputs differ;
/// it is never empty.
Divergences diagnose(const Participants &models, const Trial &trial, double timeLimit,
                     const Context &context);

} // namespace tensorgraft::jobs
