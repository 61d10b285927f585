#pragma once

#include "core/tensor/tensor.h"

#include <array>

namespace tensorgraft {

/// A position embedding as a grid of tokens, after the prefix tokens that stand apart from it.
struct PositionTable {
    /// Tokens by channels.
    TensorPtr tokens;
    std::int64_t prefix = 0;
    /// Of a video, each frame's rows follow the last one's. A sequence is one row.
    std::int64_t rows = 1;
    std::int64_t columns = 0;
    std::int64_t frames = 1;

    std::int64_t channels() const { return tokens->shape()[1]; }
    TensorPtr prefixTokens() const;
    TensorPtr gridTokens() const;
};

/// Takes [tokens, channels] with any axes of size one, [1, rows, columns, channels] and [1, channels, rows,
/// columns]; empty for other shapes. `grid` may be empty, and one of its sizes -1. Where the hints do not
/// fit, the grid is the square that the fewest prefix tokens leave, or else one row.
std::optional<PositionTable> asPositionTable(const TensorPtr &tensor, const Shape &grid = {},
                                             std::optional<std::int64_t> prefix = {});

/// The cosine similarity of positions, as a sheet of tiles that each show one position against the whole
/// grid.
struct CosineMosaic {
    TensorPtr sheet;
    /// The grid's rows and columns that have a tile, evenly spread.
    std::vector<std::int64_t> rows;
    std::vector<std::int64_t> columns;
    /// One tile's size.
    std::int64_t tileRows = 0;
    std::int64_t tileColumns = 0;
};

/// Of the first frame, with at most `mostTiles` along a side. For a sequence, the sheet is the plain matrix
/// of positions against positions.
CosineMosaic cosineMosaic(const PositionTable &table, std::int64_t mostTiles, const Context &context = {});

/// The three directions in which the grid's tokens vary most, and where each token lies along them.
class PrincipalColours {
public:
    explicit PrincipalColours(const PositionTable &table, const Context &context = {});

    /// Three numbers for each token of a table with as many channels, the prefix included. The grid that made
    /// these directions lies within -1 and 1. Tables that share them can be compared by colour.
    std::vector<std::array<float, 3>> project(const PositionTable &table, const Context &context = {}) const;
    /// The share of the variance that the three hold.
    double explained() const { return m_explained; }

private:
    std::vector<float> m_mean;
    std::array<std::vector<float>, 3> m_directions;
    double m_explained = 0;
};

} // namespace tensorgraft
