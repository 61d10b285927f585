#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// A rectangle of a matrix.
struct Region {
    std::int64_t row = 0;
    std::int64_t column = 0;
    std::int64_t rows = 0;
    std::int64_t columns = 0;

    Region transposed() const { return {column, row, columns, rows}; }
    /// That part of `matrix`, lazily.
    TensorPtr of(const TensorPtr &matrix) const;
    bool operator==(const Region &other) const = default;
};

/// A region with few enough cells to draw. Cell r of `rows` covers the region's rows i with
/// i * rows / region.rows == r, and likewise for columns.
struct Picture {
    Region region;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::vector<float> cells;

    float at(std::int64_t row, std::int64_t column) const { return cells[row * columns + column]; }
    /// The cell that covers an element of the matrix, if one does.
    std::optional<float> cellOver(std::int64_t row, std::int64_t column) const;
    bool isReduced() const { return rows < region.rows || columns < region.columns; }
    Picture transposed() const;
};

/// Reads every element of a region that is not empty, on all cores. Where a cell covers several, it gets a
/// NaN if there is one, and otherwise the value farthest from zero, so that no fault is averaged away.
Picture pictureOf(const TensorPtr &matrix, const Region &region, std::int64_t mostRows,
                  std::int64_t mostColumns, const Context &context = {});

struct ValueRange {
    double low = 0;
    double high = 0;
};

/// Of the finite cells, less a share of `outliers` at each end unless that leaves one value. Empty without
/// any.
std::optional<ValueRange> rangeOf(const Picture &picture, double outliers);

} // namespace tensorgraft
