#pragma once

#include "core/formats/deepspeed/ranks.h"

// Cuts whole parameters out of the partitions, which this uses up. Throws Error when they do not fit.
namespace tensorgraft::deepspeed {

using JoinedParameters = std::vector<std::pair<std::string, TensorPtr>>;

/// Stages 1 and 2. `groups` is the model file's `param_shapes`.
JoinedParameters joinFlatGroups(const Node &groups, const TrainedPartitions &trained, const Context &context);
/// Stage 3.
JoinedParameters joinCutParameters(const Node &groups, const TrainedPartitions &trained,
                                   const Context &context);
JoinedParameters joinFrozen(const std::vector<Parameter> &frozen, const std::vector<Partitions> &parts);

} // namespace tensorgraft::deepspeed
