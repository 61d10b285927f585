#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// A two-dimensional slice of a tensor of any rank.
struct Plane {
    /// The axes that run down and across. Without one, there is a single row or column.
    std::optional<std::size_t> rowAxis;
    std::optional<std::size_t> columnAxis;
    /// A position on every axis; those of the two above do not count.
    Shape index;

    /// The last two axes that are longer than one, at the start of the others.
    static Plane defaultFor(const Shape &shape);
    /// The same plane of another shape, as nearly as it allows.
    Plane fittedTo(const Shape &shape) const;

    /// Lazy, and of rank 2.
    TensorPtr of(const TensorPtr &tensor) const;
    Shape indexOf(std::int64_t row, std::int64_t column) const;
    Plane transposed() const { return {columnAxis, rowAxis, index}; }
    /// Whether its columns, not its rows, lie together in the tensor.
    bool isColumnMajor() const { return rowAxis && columnAxis && *rowAxis > *columnAxis; }

    bool operator==(const Plane &other) const = default;
};

/// The whole tensor as a matrix, with a row for each position of the first axis that is longer than one.
TensorPtr asMatrix(const TensorPtr &tensor);

/// The index of the element at `offset` in row-major order.
Shape indexAt(std::int64_t offset, const Shape &shape);

} // namespace tensorgraft
