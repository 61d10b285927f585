#pragma once

#include "core/tensor/tensor.h"

// Tensors whose elements a function makes. Each has data when all of its `sources` have.
namespace tensorgraft {

using ElementMaker =
    std::function<void(std::int64_t first, std::int64_t count, std::byte *out, const Context &)>;

/// For elements that are the same whichever range they are made in. `make` gets at most pieceElements.
TensorPtr generatedTensor(DType dtype, Shape shape, const Tensors &sources, ElementMaker make);

/// Few enough that a chain of ops, each holding some pieces, fits the memory budget.
constexpr std::int64_t pieceElements = 1 << 18;

/// Whole rows of a matrix, or a part of one row.
struct Tile {
    std::int64_t row;
    std::int64_t rows;
    std::int64_t column;
    std::int64_t columns;
};

using TileMaker = std::function<Buffer(const Tile &, const Context &)>;

/// For sums and the like, whose rounding depends on what is computed together: a matrix that is always made
/// in the same tiles, which are cached. A tile is `tileRows` rows, or `tileColumns` of a row that is longer.
TensorPtr tiledMatrix(DType dtype, const Shape &shape, std::int64_t tileRows, std::int64_t tileColumns,
                      const Tensors &sources, TileMaker make);

} // namespace tensorgraft
