#pragma once

#include "core/formats/containers/flat_table.h"

namespace tensorgraft::tflite {

/// The values that a Tensor table and the bytes of its buffer stand for. A quantised tensor is float32, or
/// Opaque where its scheme is unknown, and never its integers. Throws Error when they do not fit together.
TensorPtr constantOf(const FlatTable &tensor, FlatVector data, const ByteSourcePtr &file);

/// Its shape alone.
TensorPtr undecodedConstant(const FlatTable &tensor, const std::string &storedAs);

bool isSparse(const FlatTable &tensor);

} // namespace tensorgraft::tflite
