#pragma once

#include "core/stats/picture.h"

#include <QImage>

namespace tensorgraft {

/// A matrix, and how to draw it. Made on a worker, then never changed.
struct Surface {
    enum class Scale {
        /// One range with the other surfaces in its row.
        Shared,
        /// Its own range, centred on zero, and never clipped.
        Difference,
        /// From -1 to 1.
        Cosine,
    };

    /// Lazy, and of rank 2. Null when there are `colours` instead.
    TensorPtr values;
    /// Whether to draw the rows of `values` across; reading them in their own order is much faster.
    bool transposed = false;
    /// A few rows that stand above the others, and are numbered up to -1. May be null.
    TensorPtr apart;
    QImage colours;
    QImage apartColours;

    Scale scale = Scale::Shared;
    bool squareCells = false;
    /// For a sheet of tiles, which has lines between them and no numbered axes.
    QSize tile;
    QString rowLabel;
    QString columnLabel;
    QString caption;
    /// Names a cell for the read-out.
    std::function<QString(std::int64_t row, std::int64_t column)> placeOf;

    std::int64_t rows() const { return values ? values->shape()[transposed ? 1 : 0] : colours.height(); }
    std::int64_t columns() const { return values ? values->shape()[transposed ? 0 : 1] : colours.width(); }
    std::int64_t rowsApart() const { return apart ? apart->shape()[0] : apartColours.height(); }
    std::int64_t columnsApart() const { return apart ? apart->shape()[1] : apartColours.width(); }
    Region whole() const { return {0, 0, rows(), columns()}; }
};

/// A surface, with as much of it as the screen can show.
struct Drawing {
    std::shared_ptr<const Surface> surface;
    Picture picture;
    Picture apart;
    /// Of the finite values in the pictures: all of them, and all but the outliers of the main one.
    std::optional<ValueRange> range;
    std::optional<ValueRange> bulk;
};

/// Reads `region` of the surface into at most `cells`.
Drawing drawingOf(const std::shared_ptr<const Surface> &surface, const Region &region, const QSize &cells,
                  const Context &context);

/// Throws Error, with what to tell the user, unless the tensor has real numbers to show.
void requireValues(const Tensor &tensor);

/// With "NaN" and "Inf".
QString numberText(double value, int digits = 6);

} // namespace tensorgraft
