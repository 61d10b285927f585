#pragma once

#include "core/jobs/options.h"
#include "core/merge/merge_config.h"

namespace tensorgraft::jobs {

/// The mergekit file that MODEL names, or the merge that the options spell out. Throws Error.
merging::MergeConfig mergeConfigFrom(const Options &options);

} // namespace tensorgraft::jobs
