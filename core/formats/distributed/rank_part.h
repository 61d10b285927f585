#pragma once

#include "core/formats/distributed/tiling.h"
#include "core/formats/pytorch/graph.h"

namespace tensorgraft::distributed {

/// What one rank's file holds of a DTensor or a ShardedTensor.
struct RankPart {
    /// Of the whole.
    Shape shape;
    std::optional<DType> dtype;
    /// How it is spread over the ranks, in words. The same on all of them.
    std::string layout;
    std::vector<StoredPiece> pieces;
    /// What the pieces are cut from. Tied tensors have the same.
    Tensors sources;
    /// Whether the ranks' values have yet to be reduced.
    bool isTerm = false;
    /// In the job, and how many ranks that has at least. The first is -1 where the file does not tell.
    std::int64_t rank = -1;
    std::int64_t ranks = 0;
};

/// Empty for any other node. Throws Error for a layout that cannot be undone.
std::optional<RankPart> rankPartOf(const Node &node);

} // namespace tensorgraft::distributed
