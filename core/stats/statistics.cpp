#include "core/stats/statistics.h"

#include "core/stats/chunk_reader.h"
#include "core/stats/kernels.h"
#include "core/stats/pieces.h"

#include <cmath>

namespace tensorgraft {
namespace {

Statistics carefulStatistics(const std::vector<long double> &values)
{
    Statistics result;
    for (const long double value : values) {
        if (!std::isfinite(value)) {
            ++(std::isnan(value) ? result.nans : result.infinities);
            continue;
        }
        ++result.finite;
        result.zeros += value == 0 ? 1 : 0;
        result.min = std::min(result.min, static_cast<double>(value));
        result.max = std::max(result.max, static_cast<double>(value));
        result.mean += value;
    }
    result.mean /= std::max<std::int64_t>(result.finite, 1);
    for (const long double value : values) {
        if (std::isfinite(value))
            result.spread += (value - result.mean) * (value - result.mean);
    }
    return result;
}

/// Empty when a value is not finite, or its square leaves the range of a double.
template <typename Number>
std::optional<Statistics> quickStatistics(std::span<const Number> values)
{
    const Sums sums = sumsOf(values);
    if (!std::isfinite(sums.shiftedSquares) || (sums.min != sums.max && sums.shiftedSquares < 1e-280))
        return std::nullopt;
    const long double shiftedMean = static_cast<long double>(sums.shifted) / values.size();
    return Statistics{.finite = std::ssize(values),
                      .zeros = sums.zeros,
                      .min = sums.min,
                      .max = sums.max,
                      .mean = values[0] + shiftedMean,
                      .spread = std::max(0.0L, sums.shiftedSquares - shiftedMean * sums.shifted)};
}

Statistics statisticsOfRange(const Tensor &tensor, std::int64_t first, std::int64_t count,
                             const Context &context)
{
    Statistics total;
    for (ChunkReader chunk(tensor, first, count, context); chunk.next();) {
        const auto quick =
            fitsInFloat(tensor.dtype()) ? quickStatistics(chunk.floats()) : quickStatistics(chunk.doubles());
        total += quick ? *quick : carefulStatistics(chunk.longDoubles());
    }
    return total;
}

} // namespace

double Statistics::deviation() const
{
    return finite > 0 ? static_cast<double>(std::sqrt(spread / finite)) : 0;
}

Statistics &Statistics::operator+=(const Statistics &other)
{
    if (other.finite > 0) {
        const long double step = other.mean - mean;
        const long double share = static_cast<long double>(other.finite) / (finite + other.finite);
        spread += other.spread + step * step * share * finite;
        mean += step * share;
    }
    finite += other.finite;
    zeros += other.zeros;
    nans += other.nans;
    infinities += other.infinities;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    return *this;
}

std::vector<std::optional<Statistics>> statisticsOf(const Tensors &tensors, const Context &context)
{
    Tensors reals;
    std::vector<Workload> workloads;
    for (const TensorPtr &tensor : tensors) {
        const TensorPtr &real =
            reals.emplace_back(tensor && holdsNumbers(*tensor) ? realParts(tensor) : nullptr);
        workloads.push_back(real ? Workload{real->count(), real->bytes()} : Workload{});
    }
    std::vector<std::optional<Statistics>> results(tensors.size());
    measureInPieces<Statistics>(
        workloads, context,
        [&](std::size_t item, std::int64_t first, std::int64_t count) {
            return reals[item] ? statisticsOfRange(*reals[item], first, count, context) : Statistics();
        },
        [&](std::size_t item, const Statistics &total) {
            if (reals[item])
                results[item] = total;
        });
    return results;
}

Statistics statisticsOf(const Tensor &tensor, const Context &context)
{
    return statisticsOfRange(tensor, 0, tensor.count(), context);
}

} // namespace tensorgraft
