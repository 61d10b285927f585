#pragma once

#include "core/model/folders/model_folder.h"
#include "core/model/parts/composite.h"

namespace tensorgraft {

/// The weights that are quantised or reparametrised. It reads only the small tensors that describe others.
Composites findEncodedWeights(const Checkpoint &checkpoint, const ModelFolder &folder,
                              const Context &context);

} // namespace tensorgraft
