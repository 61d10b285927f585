#include "core/ops/merging/kernels.h"

#include "core/tensor/vector_targets.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

// Highway compiles this file once for each instruction set, and the compiler vectorises the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/ops/merging/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::merging::HWY_NAMESPACE {
namespace {

HWY_INLINE std::int32_t magnitudeOf(float value)
{
    return std::bit_cast<std::int32_t>(value) & INT32_MAX;
}

HWY_INLINE float keptIf(bool keeps, float value)
{
    return std::bit_cast<float>(std::bit_cast<std::int32_t>(value) & -static_cast<std::int32_t>(keeps));
}

/// MurmurHash3's finaliser.
HWY_INLINE std::uint32_t mixed(std::uint32_t bits)
{
    bits = (bits ^ bits >> 16U) * 0x85ebca6bU;
    bits = (bits ^ bits >> 13U) * 0xc2b2ae35U;
    return bits ^ bits >> 16U;
}

/// In lanes of a fixed number, so that the order of the additions is the same everywhere.
template <typename Term>
HWY_INLINE double sumOf(std::size_t count, Term term)
{
    std::array<double, 16> lanes = {};
    std::size_t at = 0;
    for (; at + lanes.size() <= count; at += lanes.size()) {
        for (std::size_t lane = 0; lane < lanes.size(); ++lane)
            lanes[lane] += term(at + lane);
    }
    for (; at < count; ++at)
        lanes[0] += term(at);
    return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

} // namespace

void blend(float *__restrict out, float keep, const float *values, float weight, std::size_t count)
{
    for (std::size_t i = 0; i < count; ++i)
        out[i] = keep * out[i] + weight * values[i];
}

double dotProduct(const float *a, const float *b, std::size_t count)
{
    return sumOf(count, [=](std::size_t i) HWY_ATTR { return static_cast<double>(a[i]) * b[i]; });
}

double sumOfMagnitudes(const float *values, std::size_t count)
{
    return sumOf(count, [=](std::size_t i) HWY_ATTR { return std::bit_cast<float>(magnitudeOf(values[i])); });
}

void coarseMagnitudes(const float *values, std::uint16_t *__restrict out, std::size_t count)
{
    for (std::size_t i = 0; i < count; ++i) {
        const auto bits = static_cast<std::uint32_t>(magnitudeOf(values[i]));
        out[i] = static_cast<std::uint16_t>(bits >> 15U | std::min(bits & 0xffffU, 1U));
    }
}

std::int32_t countMagnitudes(const float *values, std::int32_t least, std::int32_t most, std::size_t count)
{
    std::int32_t found = 0;
    for (std::size_t i = 0; i < count; ++i)
        found += static_cast<int>(magnitudeOf(values[i]) >= least) &
                 static_cast<int>(magnitudeOf(values[i]) <= most);
    return found;
}

void zeroBelow(float *values, std::int32_t least, std::size_t count)
{
    for (std::size_t i = 0; i < count; ++i)
        values[i] = keptIf(magnitudeOf(values[i]) >= least, values[i]);
}

void zeroAtRandom(float *__restrict values, std::uint32_t start, std::uint32_t key, float density,
                  float slope, const float *ranks, std::uint32_t count)
{
    const auto draw = [=](std::size_t i) HWY_ATTR {
        const std::uint32_t bits = mixed(mixed(start + static_cast<std::uint32_t>(i)) ^ key);
        return static_cast<float>(static_cast<std::int32_t>(bits >> 8U)) * 0x1p-24F;
    };
    // A product, so that a NaN is not lost.
    for (std::size_t i = 0; !ranks && i < count; ++i)
        values[i] *= keptIf(draw(i) < density, 1);
    for (std::size_t i = 0; ranks && i < count; ++i)
        values[i] *= keptIf(draw(i) < density + slope * ranks[i], 1);
}

void vote(float *__restrict rises, float *__restrict riseWeights, float *__restrict falls,
          float *__restrict fallWeights, const float *changes, float factor, float weight, std::size_t count)
{
    for (std::size_t i = 0; i < count; ++i) {
        const float change = changes[i] * factor * weight;
        // A NaN counts as a fall, and wins.
        rises[i] += keptIf(change > 0, change);
        riseWeights[i] += keptIf(change > 0, weight);
        falls[i] += keptIf(!(change > 0), change);
        fallWeights[i] += keptIf(change < 0, weight);
    }
}

void addElected(float *__restrict out, const Votes votes, bool normalize, float lambda, std::size_t count)
{
    for (std::size_t i = 0; i < count; ++i) {
        const bool rises = votes.rises[i] + votes.falls[i] >= 0;
        const float sum = keptIf(rises, votes.rises[i]) + keptIf(!rises, votes.falls[i]);
        const float weight =
            keptIf(normalize, keptIf(rises, votes.riseWeights[i]) + keptIf(!rises, votes.fallWeights[i]));
        out[i] += sum / (weight + keptIf(weight == 0, 1)) * lambda;
    }
}

} // namespace tensorgraft::merging::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft::merging {

void blend(Floats out, float keep, ConstFloats values, float weight)
{
    BEST_KERNEL(blend)(out.data(), keep, values.data(), weight, out.size());
}

bool areFinite(ConstFloats values)
{
    constexpr std::uint32_t infinity = 0x7f800000;
    return countMagnitudes(values, infinity, INT32_MAX) == 0;
}

double dotProduct(ConstFloats a, ConstFloats b)
{
    return BEST_KERNEL(dotProduct)(a.data(), b.data(), a.size());
}

double sumOfMagnitudes(ConstFloats values)
{
    return BEST_KERNEL(sumOfMagnitudes)(values.data(), values.size());
}

void coarseMagnitudes(ConstFloats values, std::uint16_t *out)
{
    BEST_KERNEL(coarseMagnitudes)(values.data(), out, values.size());
}

std::int64_t countMagnitudes(ConstFloats values, std::uint32_t least, std::uint32_t most)
{
    return BEST_KERNEL(countMagnitudes)(values.data(), static_cast<std::int32_t>(least),
                                        static_cast<std::int32_t>(most), values.size());
}

void zeroBelow(Floats values, std::uint32_t least)
{
    BEST_KERNEL(zeroBelow)(values.data(), static_cast<std::int32_t>(least), values.size());
}

void zeroAtRandom(Floats values, std::uint64_t stream, std::int64_t first, float density, float slope,
                  const float *ranks)
{
    // The kernel counts in 32 bits, so each span of that many positions has a key of its own.
    constexpr std::int64_t span = std::int64_t{1} << 32;
    for (std::int64_t done = 0, length = 0; done < std::ssize(values); done += length) {
        const std::int64_t at = first + done;
        length = std::min(std::ssize(values) - done, span - at % span);
        BEST_KERNEL(zeroAtRandom)(values.data() + done, static_cast<std::uint32_t>(stream + at),
                                  static_cast<std::uint32_t>((stream >> 32U) + at / span), density, slope,
                                  ranks ? ranks + done : nullptr, static_cast<std::uint32_t>(length));
    }
}

void vote(const Votes &votes, ConstFloats changes, float factor, float weight)
{
    BEST_KERNEL(vote)(votes.rises, votes.riseWeights, votes.falls, votes.fallWeights, changes.data(), factor,
                      weight, changes.size());
}

void addElected(Floats out, const Votes &votes, bool normalize, float lambda)
{
    BEST_KERNEL(addElected)(out.data(), votes, normalize, lambda, out.size());
}

} // namespace tensorgraft::merging
#endif
