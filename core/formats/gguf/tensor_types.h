#pragma once

#include "core/tensor/stored.h"

namespace tensorgraft::gguf {

/// The tensor of ggml's type number `type` at `offset`. A quantised one is float32, and one that cannot be
/// decoded is Opaque. Throws Error, with `what`, when it does not lie inside.
TensorPtr tensorAt(const ByteSourcePtr &bytes, std::int64_t offset, std::uint32_t type, Shape shape,
                   ByteOrder order, std::string_view what);

/// A tensor as a file holds it.
struct StoredForm {
    /// ggml's number.
    std::uint32_t type = 0;
    /// The blocks of a quantised tensor, or else the tensor itself.
    TensorPtr bytes;
};

/// The tensor that those blocks decode to. It keeps them, to be written as they are.
TensorPtr tensorOfBlocks(const StoredForm &blocks, Shape shape);
/// Nothing for a dtype that GGUF lacks.
std::optional<StoredForm> storedFormOf(const TensorPtr &tensor);
/// The same values as an ordinary tensor, which has forgotten its blocks.
TensorPtr withoutBlocks(const TensorPtr &tensor);

} // namespace tensorgraft::gguf
