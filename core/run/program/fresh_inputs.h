#pragma once

#include "core/run/program/stored_tensor.h"

namespace tensorgraft {

/// Other inputs of the same names, dtypes, shapes and kind. Masks, constants and positions stay as they are.
KeyedTensors freshInputs(const KeyedTensors &examples, std::int64_t seed);

/// The program's examples, as far as they can show a difference between two models. Models are often exported
/// with zeros, so constant floats are drawn afresh; and if still no input varies, so are the indices of an
/// embedding. Throws FileError when that does not help.
KeyedTensors tellingInputs(const Program &program, std::int64_t seed);

/// Where there is no example: normal floats, a mask of ones, and for other integers 0 and 1, which any table
/// has.
TensorPtr inputOfShape(const std::string &name, DType dtype, const Shape &shape);

} // namespace tensorgraft
