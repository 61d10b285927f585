#pragma once

#include "core/merge/member.h"
#include "core/merge/merge_config.h"

namespace tensorgraft::merging {

/// The ordinary recipe that does the merge, on the members' sources. There is one member for each of the
/// config's models. Throws Error for a config that does not fit them.
Recipe mergeRecipe(const MergeConfig &config, const Members &members, std::int64_t seed,
                   Diagnostics &diagnostics);

} // namespace tensorgraft::merging
