#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft::onnx {

/// Zeros, but for `values` at `indices`: row-major positions [n], or coordinates [n, rank].
TensorPtr scattered(TensorPtr values, TensorPtr indices, Shape shape);

} // namespace tensorgraft::onnx
