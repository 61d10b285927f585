#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Whether a model computes this tensor for itself, so that nothing is lost with it: a mask, an index, a
/// counter. Running statistics are learnt, and are not such. The names are in resources/buffers.json.
bool isDerivedBuffer(std::string_view key, const Tensor &tensor);
/// The same where only the key is known, or its end, which leaves out the masks that a shape tells.
bool namesDerivedBuffer(std::string_view key);

/// Those, and the usual names of masks and tied heads: what one saving of a model has and another lacks.
bool namesOptionalTensor(std::string_view key);

/// Whether this is the name of an output layer that models often tie to their embedding.
bool namesTiedHead(std::string_view key);

} // namespace tensorgraft
