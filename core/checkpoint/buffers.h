#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Whether a model computes this tensor for itself, so that nothing is lost with it: a mask, an index, a
/// counter. Running statistics are learnt, and are not such. The names are in resources/buffers.json.
bool isDerivedBuffer(std::string_view key, const Tensor &tensor);

} // namespace tensorgraft
