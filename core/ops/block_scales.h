#pragma once

#include "core/tensor/tensor.h"

// The arithmetic that all quantised weights share. It needs no LibTorch.
namespace tensorgraft {

/// The scales of a quantised weight as float32. Files older than float8_e8m0fnu store its bits as uint8.
TensorPtr scaleValues(const TensorPtr &scales);

/// Each element means `(number - zero) * scale`, with the zero and the scale of its block.
struct BlockScaled {
    /// One byte each.
    TensorPtr codes;
    /// The number of each code. Without it, the dtype of the codes says.
    TensorPtr table;
    /// One for each block, with an axis for each of the codes'.
    TensorPtr scales;
    /// Optional; shaped as the scales.
    TensorPtr zeros;
    /// Its size along the last axes; along the others it is one. Blocks at the ends may be cut short.
    Shape block;
    /// Optional: the block of each column, where they are not in order. -1 stands for the one in order.
    TensorPtr blockOfColumn;
};

/// As float32. Throws Error when the shapes do not fit. Reading reports a problem when a value overflows, or
/// all turn to zero.
TensorPtr decoded(BlockScaled weight);

/// How many blocks lie along each axis.
Shape blockCounts(const Shape &shape, const Shape &block);
/// The block that makes `counts` blocks of equal size along each axis, if there is one.
std::optional<Shape> evenBlock(const Shape &shape, const Shape &counts);

} // namespace tensorgraft
