#pragma once

#include "core/run/program/stored_tensor.h"

namespace tensorgraft {

/// Other inputs of the same names, dtypes, shapes and kind. Masks, constants and positions stay as they are.
KeyedTensors freshInputs(const KeyedTensors &examples, std::int64_t seed);

/// Where there is no example: normal floats, a mask of ones, and for other integers 0 and 1, which any table
/// has.
TensorPtr inputOfShape(const std::string &name, DType dtype, const Shape &shape);

} // namespace tensorgraft
