#pragma once

#include "core/model/folders/model_folder.h"
#include "core/model/parts/composite.h"

namespace tensorgraft {

struct Adapter;

/// Appends the low-rank adapters of a checkpoint, with their base where it has that too. Returns what they
/// are made of, or null.
std::shared_ptr<const Adapter> addAdaptedWeights(Composites &composites, const Checkpoint &checkpoint,
                                                 const ModelFolder &folder, const Context &context);

} // namespace tensorgraft
