#pragma once

#include "core/run/keyed_tensors.h"
#include "core/run/model_file.h"

namespace tensorgraft {

/// What to load into a script.
struct Weights {
    /// For each slot, in its dtype; null for one that stays as it is or is tied to another.
    Tensors tensors;
    /// Every mismatch is a problem.
    Diagnostics diagnostics;
    /// The files that they come from.
    std::vector<CheckpointPtr> files;
};

/// Strict, as `load_state_dict` is. `script` is the TorchScript file read as a checkpoint, and `model` is
/// what messages call it.
Weights weightsFor(const ModelSpec &spec, const std::vector<compute::Slot> &slots, const Checkpoint &script,
                   const std::string &model, const Context &context);

} // namespace tensorgraft
