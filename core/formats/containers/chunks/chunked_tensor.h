#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Gives the chunk at a position of the grid, whose row-major number is `index`. Chunks at the edges
/// have the full shape too. Called from any thread, each time that the chunk is read from.
using ChunkLoader = std::function<TensorPtr(const Shape &position, std::int64_t index, const Context &)>;

/// A tensor stored as a regular grid of boxes. Throws Error when `chunkShape` does not suit `shape`.
TensorPtr chunkedTensor(DType dtype, Shape shape, Shape chunkShape, ChunkLoader load);

/// How many chunks lie along each axis.
Shape chunkGrid(const Shape &shape, const Shape &chunkShape);

} // namespace tensorgraft
