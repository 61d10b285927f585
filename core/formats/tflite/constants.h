#pragma once

#include "core/formats/tflite/table.h"
#include "core/tensor/tensor.h"

namespace tensorgraft::tflite {

/// The values that a Tensor table and the bytes of its buffer stand for. A quantised tensor is float32, or
/// Opaque where its scheme is unknown, and never its integers. Throws Error when they do not fit together.
TensorPtr constantOf(const Table &tensor, Extent data, const ByteSourcePtr &file);

/// Its shape alone.
TensorPtr undecodedConstant(const Table &tensor, const std::string &storedAs);

bool isSparse(const Table &tensor);

} // namespace tensorgraft::tflite
