#pragma once

#include "core/model/folders/model_folder.h"
#include "core/model/parts/composite.h"

namespace tensorgraft {

/// Appends the low-rank adapters of a checkpoint, with their base where it has that too.
void addAdaptedWeights(Composites &composites, const Checkpoint &checkpoint, const ModelFolder &folder,
                       const Context &context);

} // namespace tensorgraft
