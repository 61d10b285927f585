#include "core/diff/change_sample.h"

#include "core/stats/matrix_kernels.h"

#include <cmath>
#include <numeric>

namespace tensorgraft {
namespace {

constexpr std::int64_t stripWidth = 256;

} // namespace

ChangeSample::ChangeSample(std::int64_t height, std::int64_t width, Roundings roundings)
    : m_width(width), m_roundings(std::move(roundings)), m_columnVariances(width)
{
    m_changes.reserve(height * width);
    m_roundings.scales.resize(width, 1);
}

void ChangeSample::add(std::span<const float> a, std::span<const float> b)
{
    std::vector<float> variances(m_width);
    for (std::size_t at = 0; at < a.size(); at += m_width) {
        m_changes.resize(m_changes.size() + m_width);
        const std::span<float> row = std::span(m_changes).last(m_width);
        const RowSums sums = subtractRow(&a[at], &b[at], m_width, m_roundings, row.data(), variances.data());
        m_isFinite = m_isFinite && std::isfinite(sums.squares + sums.variances);
        const float least = arithmeticNoise * sums.squares / static_cast<float>(m_width);
        const float weight = 1 / (sums.variances / static_cast<float>(m_width) + least);
        const float scale = std::sqrt(weight);
        for (std::int64_t column = 0; column < m_width; ++column) {
            row[column] *= scale;
            m_columnVariances[column] += (variances[column] + least) * weight;
        }
    }
}

std::vector<double> ChangeSample::stripAt(std::int64_t first) const
{
    const std::int64_t length = std::min(stripWidth, m_width - first);
    std::vector<double> strip(height() * length);
    for (std::int64_t row = 0; row < height(); ++row)
        std::copy_n(&m_changes[row * m_width + first], length, &strip[row * length]);
    return strip;
}

std::vector<double> ChangeSample::gram() const
{
    std::vector<double> gram(height() * height());
    for (std::int64_t first = 0; first < m_width; first += stripWidth)
        addGram(gram, height(), stripAt(first));
    return gram;
}

ChangeSample::Reading ChangeSample::readingOf(const Eigensystem &system) const
{
    // Independent errors have no singular value much above the norms of their longest row and column
    // together.
    const double edge = std::sqrt(m_width) + std::sqrt(std::ranges::max(m_columnVariances));
    const std::vector<double> &values = system.values;
    const auto rest = std::ranges::find_if(values, [&](double value) { return value < 1.2 * edge * edge; });
    const std::int64_t rank = rest - values.begin();
    if (rank == 0 || rank >= std::min(height(), m_width))
        return {.rank = rank};
    const double kept = std::reduce(values.begin(), rest);
    const double left = std::max(std::reduce(rest, values.end()), 0.0);
    return {.rank = rank,
            .gap = std::sqrt(values[rank - 1] / std::max(*rest, 1e-30)),
            .decay = std::sqrt(values.front() / values[rank / 2]),
            .explained = kept / (kept + left),
            .rest = left / static_cast<double>((height() - rank) * (m_width - rank))};
}

std::vector<std::vector<float>> ChangeSample::directions(const Eigensystem &system, std::int64_t count) const
{
    const std::int64_t rows = height();
    std::vector<std::vector<float>> found(count, std::vector<float>(m_width));
    for (std::int64_t first = 0; first < m_width; first += stripWidth) {
        const std::vector<double> strip = stripAt(first);
        const std::int64_t length = std::ssize(strip) / rows;
        for (std::int64_t index = 0; index < count; ++index) {
            const double scale = 1 / std::sqrt(system.values[index]);
            std::vector<double> sum(length);
            for (std::int64_t row = 0; row < rows; ++row)
                addScaled(sum.data(), &strip[row * length], scale * system.vectors[index * rows + row],
                          length);
            std::ranges::copy(sum, found[index].begin() + first);
        }
    }
    return found;
}

std::vector<float> ChangeSample::columnNoise() const
{
    std::vector<float> means = m_columnVariances;
    for (float &mean : means)
        mean /= static_cast<float>(height());
    return means;
}

Roundings ChangeSample::evened() const
{
    Roundings roundings = m_roundings;
    // A column that is zero in the sample need not be so elsewhere.
    std::ranges::transform(
        columnNoise(), roundings.scales, roundings.scales.begin(),
        [](float noise, float scale) { return scale / std::sqrt(std::max(noise, 0.02F)); });
    return roundings;
}

} // namespace tensorgraft
