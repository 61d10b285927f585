#pragma once

#include "core/formats/tensorflow/bundle.h"

namespace tensorgraft::tensorflow {

/// One map of the bundle's leaves, under keys without TensorFlow's bookkeeping, and with the slots of
/// optimizers apart from the weights.
NodePtr withPlainKeys(const Bundle &bundle);

} // namespace tensorgraft::tensorflow
