#pragma once

#include "core/plan/plan.h"

// Tensor-parallel files as the sources of a job.
namespace tensorgraft::jobs {

bool namesRanks(const std::string &path);

/// One source for each file that the pattern names, under `rank0`, `rank1`, …. Throws FileError when a rank
/// is missing.
std::vector<PlanSource> openRanks(const std::string &pattern, const Context &context);

/// A rank's file is no problem where all the others are sources too.
void acceptWholeSets(std::vector<PlanSource> &sources);

/// What the recipe makes of the ranks, as one source that is known by `path`. Its problems become findings.
PlanSource joinRanks(const std::vector<PlanSource> &ranks, const Recipe &recipe, const std::string &path,
                     const Context &context);

/// For an output of one model: a problem when it has tensors that are still under their rank's name.
Diagnostics checkRanksAreJoined(const Plan &plan);

} // namespace tensorgraft::jobs
