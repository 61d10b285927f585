#pragma once

#include "core/tensor/tensor.h"

// The tensors that format readers start from.
namespace tensorgraft {

enum class ByteOrder { Little, Big };

/// Row-major elements at `offset`. Throws FileError, with `what` ("tensor 'x'"), unless they all lie inside.
TensorPtr rawTensor(ByteSourcePtr bytes, std::int64_t offset, DType dtype, Shape shape, std::string_view what,
                    ByteOrder order = ByteOrder::Little);

TensorPtr tensorInMemory(DType dtype, Shape shape, const void *elements);

/// A shape without values. Reading it throws Error with `why`.
TensorPtr shapeOnlyTensor(DType dtype, Shape shape, std::string why, std::string storedAs = {});

} // namespace tensorgraft
