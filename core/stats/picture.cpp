#include "core/stats/picture.h"

#include "core/stats/chunk_reader.h"
#include "core/stats/pieces.h"
#include "core/tensor/views.h"

#include <bit>
#include <cmath>
#include <mutex>

namespace tensorgraft {
namespace {

/// A float's bits with the sign last. These order by magnitude, then Inf, then NaN.
using Peak = std::uint32_t;

Peak peakOf(float value)
{
    return std::rotl(std::bit_cast<Peak>(value), 1);
}

/// The cells of some consecutive rows of a picture.
struct Band {
    std::int64_t firstCell = 0;
    std::vector<Peak> peaks;
};

class Reduction {
public:
    Reduction(TensorPtr part, const Picture &picture) : m_part(std::move(part)), m_picture(picture)
    {
        for (std::int64_t cell = 0; cell <= picture.columns; ++cell)
            m_firstColumns.push_back((cell * width() + picture.columns - 1) / picture.columns);
    }

    Band bandOf(std::int64_t first, std::int64_t count, const Context &context) const
    {
        Band band{firstCellOfRow(first / width())};
        band.peaks.resize(firstCellOfRow((first + count - 1) / width()) + m_picture.columns - band.firstCell);
        std::int64_t at = first;
        for (ChunkReader chunk(*m_part, first, count, context); chunk.next();) {
            for (auto values = chunk.floats(); !values.empty();) {
                const std::int64_t length = std::min(std::ssize(values), width() - at % width());
                addRun(values.data(), at % width(), length,
                       &band.peaks[firstCellOfRow(at / width()) - band.firstCell]);
                values = values.subspan(length);
                at += length;
            }
        }
        return band;
    }

private:
    std::int64_t width() const { return m_picture.region.columns; }
    std::int64_t firstCellOfRow(std::int64_t row) const
    {
        return row * m_picture.rows / m_picture.region.rows * m_picture.columns;
    }

    void addRun(const float *values, std::int64_t column, std::int64_t length, Peak *cells) const
    {
        const std::int64_t *ends = m_firstColumns.data() + 1;
        std::int64_t i = 0;
        for (std::int64_t cell = column * m_picture.columns / width(); i < length; ++cell) {
            Peak peak = cells[cell];
            for (const std::int64_t end = std::min(ends[cell] - column, length); i < end; ++i)
                peak = std::max(peak, peakOf(values[i]));
            cells[cell] = peak;
        }
    }

    TensorPtr m_part;
    const Picture &m_picture;
    std::vector<std::int64_t> m_firstColumns;
};

/// Bands go straight into the picture, so their pieces leave nothing to join.
struct Nothing {
    Nothing &operator+=(const Nothing & /*other*/) { return *this; }
};

} // namespace

TensorPtr Region::of(const TensorPtr &matrix) const
{
    const std::int64_t width = matrix->shape()[1];
    return strided(matrix, row * width + column, {rows, columns}, {width, 1});
}

std::optional<float> Picture::cellOver(std::int64_t row, std::int64_t column) const
{
    row -= region.row;
    column -= region.column;
    if (row < 0 || row >= region.rows || column < 0 || column >= region.columns)
        return std::nullopt;
    return at(row * rows / region.rows, column * columns / region.columns);
}

Picture Picture::transposed() const
{
    Picture result{region.transposed(), columns, rows};
    result.cells.reserve(cells.size());
    for (std::int64_t column = 0; column < columns; ++column) {
        for (std::int64_t row = 0; row < rows; ++row)
            result.cells.push_back(at(row, column));
    }
    return result;
}

Picture pictureOf(const TensorPtr &matrix, const Region &region, std::int64_t mostRows,
                  std::int64_t mostColumns, const Context &context)
{
    Picture picture{region, std::min(region.rows, mostRows), std::min(region.columns, mostColumns)};
    picture.cells.resize(picture.rows * picture.columns);
    const TensorPtr part = region.of(matrix);
    const Reduction reduction(part, picture);
    std::mutex mutex;
    measureInPieces<Nothing>(
        {{part->count(), part->bytes()}}, context,
        [&](std::size_t /*item*/, std::int64_t first, std::int64_t count) {
            const Band band = reduction.bandOf(first, count, context);
            const std::scoped_lock lock(mutex);
            float *cell = &picture.cells[band.firstCell];
            for (const Peak peak : band.peaks) {
                *cell = std::bit_cast<float>(std::rotr(std::max(peakOf(*cell), peak), 1));
                ++cell;
            }
            return Nothing();
        },
        [](std::size_t /*item*/, Nothing /*total*/) {});
    return picture;
}

std::optional<ValueRange> rangeOf(const Picture &picture, double outliers)
{
    std::vector<float> values;
    std::ranges::copy_if(picture.cells, std::back_inserter(values),
                         [](float value) { return std::isfinite(value); });
    if (values.empty())
        return std::nullopt;
    const auto skipped = static_cast<std::ptrdiff_t>(outliers * static_cast<double>(values.size()));
    const auto nth = [&](auto position) {
        std::nth_element(values.begin(), position, values.end());
        return *position;
    };
    const ValueRange inner{nth(values.begin() + skipped), nth(values.end() - 1 - skipped)};
    if (inner.low < inner.high)
        return inner;
    const auto [low, high] = std::ranges::minmax(values);
    return ValueRange{low, high};
}

} // namespace tensorgraft
