#pragma once

#include "core/checkpoint/node.h"
#include "core/formats/distributed/tiling.h"

// What several ranks each hold, and which must be the same on all.
namespace tensorgraft::distributed {

/// The first, which tells the problem `duplicate_key` when it is read and the others start differently.
/// Throws Error when they differ in dtype or shape.
TensorPtr firstOfCopies(Tensors copies, std::string_view key);

/// As tiled(), where tiles with the same place are copies.
TensorPtr tiledWithCopies(std::vector<StoredPiece> tiles, const Shape &shape, std::string_view key);

/// Throws Error when `key` names a count of steps or epochs, and the two ranks have different numbers.
void requireSameStep(std::string_view key, const Node &one, const Node &other);

} // namespace tensorgraft::distributed
