#include "core/match/evidence/fingerprint.h"

#include "core/diff/rounding.h"
#include "core/tensor/cast.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft::matching {
namespace {

/// `positions` sums, of which each takes `run` values in turn.
std::vector<Moments> momentsIn(const Tensor &tensor, std::int64_t positions, std::int64_t run,
                               const Context &context)
{
    constexpr std::int64_t block = 1 << 16;
    std::vector<Moments> all(positions);
    std::optional<double> origin;
    for (std::int64_t first = 0; first < tensor.count(); first += block) {
        context.throwIfStopped();
        const std::vector<double> values =
            readDoubles(tensor, first, std::min(block, tensor.count() - first), context);
        if (!origin)
            origin = std::isfinite(values.front()) ? values.front() : 0;
        std::int64_t position = first / run % positions;
        for (std::int64_t at = 0, left = run - first % run; at < std::ssize(values); left = run) {
            Moments sum = all[position];
            for (const std::int64_t end = std::min(at + left, std::ssize(values)); at < end; ++at) {
                const double x = values[at] - *origin;
                if (!std::isfinite(x))
                    continue;
                const double square = x * x;
                sum.count += 1;
                sum.powers[0] += x;
                sum.powers[1] += square;
                sum.powers[2] += square * x;
                sum.powers[3] += square * square;
                sum.least = std::min(sum.least, x);
                sum.most = std::max(sum.most, x);
            }
            sum.origin = *origin;
            all[position] = sum;
            position = position + 1 == positions ? 0 : position + 1;
        }
    }
    return all;
}

/// Whether it has no more digits than float16 holds.
bool looksHalved(double value)
{
    int exponent = 0;
    const double digits = std::ldexp(std::frexp(value, &exponent), 11);
    return std::abs(digits - std::round(digits)) < 1e-6;
}

} // namespace

void Moments::add(const Moments &other)
{
    count += other.count;
    for (std::size_t i = 0; i < powers.size(); ++i)
        powers[i] += other.powers[i];
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    origin = other.origin;
}

Moments momentsOf(const Tensor &tensor, const Context &context)
{
    return momentsIn(tensor, 1, tensor.count(), context).front();
}

std::vector<Moments> momentsAlong(const Tensor &tensor, std::size_t axis, const Context &context)
{
    return momentsIn(tensor, tensor.shape()[axis], elementCount(tensor.shape(), axis + 1, tensor.rank()),
                     context);
}

Fingerprint::Fingerprint(const Moments &moments, DType dtype) : m_count(moments.count)
{
    if (!(moments.most > moments.least))
        return;
    const double mean = moments.powers[0] / m_count;
    const double second = moments.powers[1] / m_count;
    const double third = moments.powers[2] / m_count;
    const double variance = second - mean * mean;
    const double kurtosis =
        (moments.powers[3] / m_count - 4 * mean * third + 6 * mean * mean * second - 3 * std::pow(mean, 4)) /
        (variance * variance);
    if (!(variance > 0) || !std::isfinite(kurtosis))
        return;
    m_mean = mean + moments.origin;
    m_deviation = std::sqrt(variance);
    const double above = (moments.most - mean) / m_deviation;
    const double below = (mean - moments.least) / m_deviation;
    m_form = {kurtosis,
              std::abs(third - 3 * mean * second + 2 * std::pow(mean, 3)) / (variance * m_deviation),
              std::max(above, below), std::min(above, below)};
    // Weights that were widened again still bear the rounding of half precision.
    const bool isCoarse =
        looksHalved(moments.most + moments.origin) && looksHalved(moments.least + moments.origin);
    const double largest =
        std::max(std::abs(moments.most + moments.origin), std::abs(moments.least + moments.origin));
    const double rounding = isCoarse ? Rounding(isFloat8(dtype) ? dtype : DType::BFloat16).around(largest)
                                     : 4 * Rounding(DType::Float32).around(largest);
    m_error = rounding / m_deviation;
    m_slack = m_error * (4 * std::pow(m_form[2], 3) / m_count + 8 * kurtosis / std::sqrt(m_count));
}

std::optional<double> Fingerprint::distanceTo(const Fingerprint &other) const
{
    std::array<double, 4> gaps = {};
    for (std::size_t i = 0; i < gaps.size(); ++i)
        gaps[i] = std::abs(m_form[i] - other.m_form[i]);
    const double error = m_error + other.m_error;
    if (std::max(gaps[0], gaps[1]) > m_slack + other.m_slack || std::max(gaps[2], gaps[3]) > 3 * error)
        return std::nullopt;
    // In units of how much each differs between unrelated tensors.
    const double root = std::sqrt(m_count);
    const double form = (gaps[0] / 5 + gaps[1] / 2.5) * root + 3 * (gaps[2] + gaps[3]);
    const double place =
        (std::abs(m_mean - other.m_mean) + std::abs(m_deviation - other.m_deviation)) / m_deviation * root;
    return form + std::min(place, 3 * form);
}

void FingerprintIndex::add(std::int64_t elements, const Fingerprint &print, std::size_t id)
{
    Shelf &shelf = m_shelves[elements];
    shelf.byKurtosis.emplace(print.kurtosis(), std::pair(print, id));
    shelf.slack = std::max(shelf.slack, print.slack());
}

std::vector<std::size_t> FingerprintIndex::near(std::int64_t elements, const Fingerprint &print) const
{
    constexpr std::size_t mostTried = 6;
    constexpr int mostSeenEachWay = 300;
    const auto shelf = m_shelves.find(elements);
    if (shelf == m_shelves.end() || !print.isVaried())
        return {};
    std::vector<std::pair<double, std::size_t>> found;
    const auto scan = [&](auto at, const auto &end) {
        for (int seen = 0; at != end && seen < mostSeenEachWay &&
                           std::abs(at->first - print.kurtosis()) <= shelf->second.slack + print.slack();
             ++at, ++seen) {
            if (const auto distance = print.distanceTo(at->second.first))
                found.emplace_back(*distance, at->second.second);
        }
    };
    const auto &prints = shelf->second.byKurtosis;
    const auto middle = prints.lower_bound(print.kurtosis());
    scan(middle, prints.end());
    scan(std::make_reverse_iterator(middle), prints.rend());
    std::ranges::sort(found);
    std::vector<std::size_t> ids;
    // One that is far nearer than the others leaves them no chance.
    for (std::size_t i = 0;
         i < std::min(found.size(), mostTried) && found[i].first <= 10 * found.front().first + 1e-4; ++i)
        ids.push_back(found[i].second);
    return ids;
}

std::int64_t FingerprintIndex::countWith(std::int64_t elements) const
{
    return std::ssize(m_shelves.at(elements).byKurtosis);
}

std::vector<std::int64_t> FingerprintIndex::elementCounts() const
{
    std::vector<std::int64_t> counts;
    counts.reserve(m_shelves.size());
    for (const auto &shelf : m_shelves)
        counts.push_back(shelf.first);
    return counts;
}

} // namespace tensorgraft::matching
