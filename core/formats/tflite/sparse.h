#pragma once

#include "core/formats/tflite/table.h"
#include "core/tensor/tensor.h"

namespace tensorgraft::tflite {

/// The dense form of `values`, which are of one axis. Reading it holds them and their indices in memory.
/// Throws Error when `sparsity` does not fit the shape.
TensorPtr densified(TensorPtr values, Shape shape, const Table &sparsity, const ByteSourcePtr &file);

} // namespace tensorgraft::tflite
