#pragma once

#include "core/tensor/tensor.h"

#include <nanobind/nanobind.h>

namespace tensorgraft::python {

/// Room for a tensor's elements, still unread: its address, and an object that owns it and speaks DLPack.
/// Raises BufferError for a dtype that DLPack lacks.
nanobind::tuple allocate(const Tensor &tensor);

} // namespace tensorgraft::python
