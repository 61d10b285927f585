#pragma once

#include "core/model/encodings/scheme.h"
#include "core/ops/block_scales.h"
#include "core/ops/float4.h"

// How the libraries lay their scales out.
namespace tensorgraft::encodings {

/// What is known about the size of a block.
struct BlockRule {
    /// The sizes that a config names.
    std::vector<Shape> stated;
    /// Without those: whether the library divides a weight evenly among its scales. If that is not known
    /// either, only a division into powers of two leaves no doubt that no block is cut short.
    bool dividesEvenly = false;
};

BlockRule blockRuleOf(const Scheme &scheme);

/// Gives the scales and zeros an axis for each of the codes', and finds the block. Throws Error when that
/// cannot be done with certainty.
BlockScaled placed(BlockScaled weight, const BlockRule &rule);

/// The dtype in which torch multiplies by these scales.
DType productType(const Tensor &scales);

/// The `[rows, columns]` scales that were put in tiles of 128 by 4 for NVIDIA's kernels.
TensorPtr unswizzled(const TensorPtr &scales, std::int64_t rows, std::int64_t columns);

/// NVFP4's float8 scales times its one for the whole, or for each expert; with `divides`, over it.
TensorPtr nvfp4Scales(const TensorPtr &scales, const TensorPtr &global, bool divides = false);

/// Throws Error unless it has that rank.
const Shape &shapeWithRank(const Tensor &tensor, std::size_t rank);

} // namespace tensorgraft::encodings
