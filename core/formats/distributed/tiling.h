#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

struct StoredPiece {
    /// Where its first element lies in the whole.
    Shape offsets;
    TensorPtr tensor;
};

/// The tensor that the tiles cover. Of tiles with the same place, the first counts. Throws Error when they
/// leave a gap, overlap, or cannot be told apart by straight cuts.
TensorPtr tiled(std::vector<StoredPiece> tiles, const Shape &shape);

} // namespace tensorgraft
