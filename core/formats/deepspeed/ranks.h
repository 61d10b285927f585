#pragma once

#include "core/formats/deepspeed/partition.h"
#include "core/formats/deepspeed/states.h"
#include "core/formats/deepspeed/step_folder.h"

// Gathers the partitions from all ranks' files, and checks that those are of one save.
namespace tensorgraft::deepspeed {

struct TrainedPartitions {
    /// For each rank, one for each flat group.
    std::vector<Partitions> ranks;
    /// For each group, what follows each parameter in it; null where nothing does.
    Value paddings;
    bool isStage2 = false;
};

TrainedPartitions readTrained(StepFolder &step);

/// Stage 3: for each of the frozen parameters, the parts of all ranks. `model` is the first file.
std::vector<Partitions> readFrozen(StepFolder &step, const NodePtr &model,
                                   const std::vector<Parameter> &frozen, std::int64_t ranks);

} // namespace tensorgraft::deepspeed
