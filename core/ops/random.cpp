#include "core/ops/random.h"

#include "core/ops/generated.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cmath>
#include <numbers>

namespace tensorgraft {
namespace {

/// No value is drawn further from the mean.
constexpr double mostDeviations = 40;

/// Output `index` of the SplitMix64 generator that starts at `stream`, inside (0, 1).
double uniform(std::uint64_t stream, std::uint64_t index)
{
    std::uint64_t bits = stream + (index + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27U) * 0x94d049bb133111ebU;
    return (static_cast<double>((bits ^ bits >> 31U) >> 12U) + 0.5) * 0x1p-52;
}

double normalCdf(double x)
{
    return std::erfc(-x / std::numbers::sqrt2) / 2;
}

/// The inverse of normalCdf(): formula 26.2.23 of Abramowitz and Stegun, refined by a step of Halley's
/// method.
double normalQuantile(double probability)
{
    const double tail = std::max(std::min(probability, 1 - probability), 1e-300);
    const double t = std::sqrt(-2 * std::log(tail));
    double x =
        (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t;
    const double step = (normalCdf(x) - tail) * std::sqrt(2 * std::numbers::pi) * std::exp(x * x / 2);
    x -= step / (1 + x * step / 2);
    return probability > 0.5 ? -x : x;
}

} // namespace

TensorPtr drawnLike(const OpCall &call, const NormalDistribution &distribution)
{
    const DType dtype = call.input()->dtype();
    if (!isFloating(dtype))
        throw Error(fmt::format("random values need a floating dtype, and this is {}", dtypeName(dtype)));
    if (!std::isfinite(std::abs(distribution.mean) + mostDeviations * distribution.deviation) ||
        distribution.deviation <= 0)
        throw Error("'std' must be positive and finite, and 'mean' finite");
    // Probabilities near 0 are finer than those near 1, so an interval above the mean is drawn mirrored.
    const double scale =
        distribution.low > distribution.mean ? -distribution.deviation : distribution.deviation;
    const double start = normalCdf((distribution.low - distribution.mean) / scale);
    const double mass = normalCdf((distribution.high - distribution.mean) / scale) - start;
    if (distribution.low >= distribution.high || std::isnan(mass) || std::abs(mass) < 1e-280)
        throw Error(
            fmt::format("the distribution has no values from {} to {}", distribution.low, distribution.high));

    const std::uint64_t stream = XXH64(call.key.data(), call.key.size(), call.seed);
    const auto draw = [=](std::int64_t first, std::int64_t count, std::byte *out, const Context &) {
        for (std::int64_t i = 0; i < count; ++i) {
            const double value =
                distribution.mean + scale * normalQuantile(start + mass * uniform(stream, first + i));
            reinterpret_cast<double *>(out)[i] = std::clamp(value, distribution.low, distribution.high);
        }
    };
    const TensorPtr values = generatedTensor(DType::Float64, call.input()->shape(), {}, draw);
    return dtype == DType::Float64 ? values : rounded(cast(values, DType::Float32), dtype);
}

} // namespace tensorgraft
