#pragma once

#include "core/merge/merged_weight.h"
#include "core/merge/vocabulary.h"

namespace tensorgraft::merging {

/// Every weight of the output, slice by slice. `vocabulary` is null where the models' own ids are kept.
/// The config's parameters play no part. Throws Error for a config that does not fit the models.
std::vector<MergedWeight> mergedWeights(const MergeConfig &config, const Members &members,
                                        const Vocabulary *vocabulary, Diagnostics &diagnostics);

} // namespace tensorgraft::merging
