#include "widgets/plots/surface.h"

#include <cmath>

namespace tensorgraft {

Drawing drawingOf(const std::shared_ptr<const Surface> &surface, const Region &region, const QSize &cells,
                  const Context &context)
{
    constexpr double outliers = 0.002;
    Drawing drawing{surface};
    if (!surface->values)
        return drawing;
    drawing.picture =
        surface->transposed
            ? pictureOf(surface->values, region.transposed(), cells.width(), cells.height(), context)
                  .transposed()
            : pictureOf(surface->values, region, cells.height(), cells.width(), context);
    drawing.range = rangeOf(drawing.picture, 0);
    drawing.bulk = rangeOf(drawing.picture, outliers);

    const std::int64_t columns = std::min(region.columns, surface->columnsApart() - region.column);
    if (surface->rowsApart() > 0 && columns > 0) {
        drawing.apart = pictureOf(surface->apart, {0, region.column, surface->rowsApart(), columns},
                                  cells.height(), cells.width(), context);
        if (const auto apart = rangeOf(drawing.apart, 0); apart && drawing.range)
            drawing.range = {std::min(apart->low, drawing.range->low),
                             std::max(apart->high, drawing.range->high)};
    }
    return drawing;
}

void requireValues(const Tensor &tensor)
{
    if (!isReal(tensor.dtype()))
        throw Error(std::string(dtypeName(tensor.dtype())) + " elements cannot be shown as numbers");
    if (!tensor.hasData())
        throw Error("Only the shape is known, not the values");
    if (tensor.count() == 0)
        throw Error("There are no elements");
}

QString numberText(double value, int digits)
{
    return std::isnan(value)   ? "NaN"
           : std::isinf(value) ? value > 0 ? "Inf" : "-Inf"
                               : QString::number(value, 'g', digits);
}

} // namespace tensorgraft
