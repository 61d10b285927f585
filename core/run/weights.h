#pragma once

#include "core/run/keyed_tensors.h"
#include "core/run/model_file.h"

namespace tensorgraft {

/// What a model has, for loading other weights into it.
struct ModelState {
    std::vector<compute::Slot> slotList;
    /// Its files, read as a checkpoint.
    Rooted own;
    /// Whether `own` has the slots and nothing else, so that a plan can take it for its target.
    bool isTarget = false;
    /// These two are empty, or have an entry for each slot. An optional one need not be given: the model
    /// never reads it, or makes it itself.
    Tensors tensors;
    std::vector<bool> isOptional;
};

/// What to load into a model.
struct Weights {
    /// For each slot, in its dtype; null for one that stays as it is or is tied to another.
    Tensors tensors;
    /// Every mismatch is a problem.
    Diagnostics diagnostics;
    /// The files that they come from, and then the model's own.
    std::vector<CheckpointPtr> files;
    /// What made them, or null.
    std::shared_ptr<const Plan> plan;
};

/// Strict, as `load_state_dict` is. `model` is what messages call it.
Weights weightsFor(const ModelSpec &spec, const ModelState &state, const std::string &model,
                   const Context &context);

/// By relative key. A weight in parts is one tensor, unless all its parts are taken as they are.
KeyedTensors plainTensorsIn(const Rooted &rooted, const std::function<bool(const std::string &)> &isTaken);

} // namespace tensorgraft
