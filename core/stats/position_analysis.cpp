#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/stats/position_table.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace tensorgraft {
namespace {

using Vector = std::span<const float>;

constexpr std::int64_t largestTable = std::int64_t{1} << 25;
/// About the pixels along one side of a large view.
constexpr std::int64_t longestSheetSide = 768;

/// A table in memory, one token a row.
struct Tokens {
    std::int64_t count;
    std::int64_t channels;
    std::vector<float> values;

    Tokens(const Tensor &matrix, const Context &context)
        : count(matrix.shape()[0]), channels(matrix.shape()[1])
    {
        if (matrix.count() > largestTable)
            throw Error("this view needs the table in memory, and it is over " +
                        formatBytes(largestTable * 4));
        values = readFloats(matrix, 0, matrix.count(), context);
    }

    std::span<float> operator[](std::int64_t token)
    {
        return std::span(values).subspan(token * channels, channels);
    }
};

/// In eight sums at once, which the compiler can keep in vectors.
float dot(Vector a, Vector b)
{
    std::array<float, 8> sums = {};
    const std::size_t whole = a.size() - a.size() % sums.size();
    const float *x = a.data();
    const float *y = b.data();
    for (std::size_t i = 0; i < whole; i += sums.size()) {
        for (std::size_t lane = 0; lane < sums.size(); ++lane)
            sums[lane] += x[i + lane] * y[i + lane];
    }
    return std::inner_product(x + whole, x + a.size(), y + whole,
                              std::accumulate(sums.begin(), sums.end(), 0.0F));
}

void addScaled(std::span<float> total, Vector part, float factor)
{
    std::ranges::transform(total, part, total.begin(),
                           [=](float sum, float value) { return sum + factor * value; });
}

void divide(std::span<float> vector, float divisor)
{
    for (float &value : vector)
        value = divisor == 0 ? 0 : value / divisor;
}

void normalise(std::span<float> vector)
{
    divide(vector, std::sqrt(dot(vector, vector)));
}

/// At most `most` positions, evenly spread from the first to the last.
std::vector<std::int64_t> spread(std::int64_t size, std::int64_t most)
{
    const std::int64_t count = std::clamp<std::int64_t>(most, 1, size);
    std::vector<std::int64_t> positions;
    positions.reserve(count);
    for (std::int64_t i = 0; i < count; ++i)
        positions.push_back(count == 1 ? size / 2 : i * (size - 1) / (count - 1));
    return positions;
}

/// Power iteration, from a fixed start, away from the directions found before.
std::vector<float> strongestDirection(Tokens &centred, std::span<const std::vector<float>> earlier,
                                      const Context &context)
{
    constexpr int mostRounds = 60;
    std::minstd_rand random(earlier.size() + 1);
    std::vector<float> direction(centred.channels);
    for (float &value : direction)
        value = std::uniform_real_distribution<float>(-1, 1)(random);
    for (int round = 0; round < mostRounds; ++round) {
        context.throwIfStopped();
        std::vector<float> next(centred.channels);
        for (std::int64_t token = 0; token < centred.count; ++token)
            addScaled(next, centred[token], dot(centred[token], direction));
        normalise(next);
        for (const std::vector<float> &found : earlier)
            addScaled(next, found, -dot(next, found));
        // What is left of a table with fewer directions is rounding error.
        if (dot(next, next) < 1e-2F && round > 0)
            return std::vector<float>(centred.channels);
        normalise(next);
        const bool settled = round > 0 && dot(next, direction) > 1 - 1e-6F;
        direction = std::move(next);
        if (settled)
            break;
    }
    return direction;
}

} // namespace

CosineMosaic cosineMosaic(const PositionTable &table, std::int64_t mostTiles, const Context &context)
{
    const std::int64_t rows = table.rows / table.frames;
    Tokens tokens(*sliced(table.tokens, 0, table.prefix, rows * table.columns), context);
    for (std::int64_t token = 0; token < tokens.count; ++token)
        normalise(tokens[token]);

    // A sequence's tiles are single rows, so they go one under the other.
    const bool isSequence = rows == 1;
    CosineMosaic mosaic{
        .rows = spread(rows, std::min(mostTiles, longestSheetSide / rows)),
        .columns = spread(table.columns, isSequence ? std::min(longestSheetSide, (1 << 20) / table.columns)
                                                    : std::min(mostTiles, longestSheetSide / table.columns)),
        .tileRows = rows,
        .tileColumns = table.columns};
    const std::int64_t tiles = std::ssize(mosaic.rows) * std::ssize(mosaic.columns);
    const std::int64_t across = isSequence ? 1 : std::ssize(mosaic.columns);
    const Shape shape = {tiles / across * rows, across * table.columns};
    std::vector<float> sheet(elementCount(shape));
    parallelFor(tiles, [&](std::size_t tile, std::size_t /*worker*/) {
        context.throwIfStopped();
        const Vector own = tokens[mosaic.rows[tile / mosaic.columns.size()] * table.columns +
                                  mosaic.columns[tile % mosaic.columns.size()]];
        const std::int64_t corner = tile / across * rows * shape[1] + tile % across * table.columns;
        for (std::int64_t token = 0; token < tokens.count; ++token)
            sheet[corner + token / table.columns * shape[1] + token % table.columns] =
                dot(own, tokens[token]);
    });
    mosaic.sheet = tensorInMemory(DType::Float32, shape, sheet.data());
    return mosaic;
}

PrincipalColours::PrincipalColours(const PositionTable &table, const Context &context)
    : m_mean(table.channels())
{
    Tokens tokens(*table.gridTokens(), context);
    std::ranges::replace_if(tokens.values, [](float value) { return !std::isfinite(value); }, 0);
    for (std::int64_t token = 0; token < tokens.count; ++token)
        addScaled(m_mean, tokens[token], 1.0F / static_cast<float>(tokens.count));
    double variance = 0;
    for (std::int64_t token = 0; token < tokens.count; ++token) {
        addScaled(tokens[token], m_mean, -1);
        variance += dot(tokens[token], tokens[token]);
    }
    for (std::size_t i = 0; i < m_directions.size(); ++i)
        m_directions[i] = strongestDirection(tokens, std::span(m_directions).first(i), context);

    for (std::vector<float> &direction : m_directions) {
        float farthest = 0;
        for (std::int64_t token = 0; token < tokens.count; ++token) {
            const float along = dot(tokens[token], direction);
            farthest = std::max(farthest, std::abs(along));
            m_explained += variance > 0 ? along * along / variance : 0;
        }
        divide(direction, farthest);
    }
}

std::vector<std::array<float, 3>> PrincipalColours::project(const PositionTable &table,
                                                            const Context &context) const
{
    Tokens tokens(*table.tokens, context);
    std::vector<std::array<float, 3>> places(tokens.count);
    for (std::int64_t token = 0; token < tokens.count; ++token) {
        addScaled(tokens[token], m_mean, -1);
        for (std::size_t i = 0; i < m_directions.size(); ++i)
            places[token][i] = dot(tokens[token], m_directions[i]);
    }
    return places;
}

} // namespace tensorgraft
