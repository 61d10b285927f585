#pragma once

#include "core/formats/containers/flat_table.h"

namespace tensorgraft::tflite {

/// The dense form of `values`, which are of one axis. Reading it holds them and their indices in memory.
/// Throws Error when `sparsity` does not fit the shape.
TensorPtr densified(TensorPtr values, Shape shape, const FlatTable &sparsity, const ByteSourcePtr &file);

} // namespace tensorgraft::tflite
