#pragma once

#include "core/tensor/stored.h"

namespace tensorgraft::gguf {

/// The tensor of ggml's type number `type` at `offset`. A quantised one is float32, and one that cannot be
/// decoded is Opaque. Throws Error, with `what`, when it does not lie inside.
TensorPtr tensorAt(const ByteSourcePtr &bytes, std::int64_t offset, std::uint32_t type, Shape shape,
                   ByteOrder order, std::string_view what);

} // namespace tensorgraft::gguf
