#include "core/diff/rank_kernels.h"

#include "core/tensor/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/diff/rank_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Smaller squares would be subnormal, and slow.
constexpr double smallestPower = 1e-10;

/// Each handles whole vectors from `at` on, and returns where it stopped.
template <typename Lanes>
std::size_t subtract(Lanes lanes, const float *as, const float *bs, std::size_t at, std::size_t count,
                     const Roundings &roundings, float *changes, float *variances, RowSums &sums)
{
    const auto exponentBits = hn::BitCast(lanes, hn::Set(hn::RebindToUnsigned<Lanes>(), 0x7f800000U));
    const auto least = [](const Rounding &rounding) {
        return static_cast<float>(std::max(rounding.smallestNormal(), smallestPower));
    };
    // An even error up to h has the variance h^2 / 3.
    const auto share = [](const Rounding &rounding) {
        return static_cast<float>(rounding.halfStep() * rounding.halfStep() / 3);
    };
    const auto leastA = hn::Set(lanes, least(roundings.a));
    const auto leastB = hn::Set(lanes, least(roundings.b));
    const auto leastChange = hn::Set(lanes, least(roundings.change));
    const auto shareA = hn::Set(lanes, share(roundings.a));
    const auto shareB = hn::Set(lanes, share(roundings.b));
    // A product is rounded, and then again when it is scaled.
    const auto shareChange = hn::Set(lanes, 2 * share(roundings.change));
    const float *scales = roundings.scales.data();
    auto squares = hn::Zero(lanes);
    auto total = squares;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        const auto a = hn::LoadU(lanes, as + at);
        const auto b = hn::LoadU(lanes, bs + at);
        const auto change = hn::Sub(b, a);
        const auto powerA = hn::Max(hn::And(a, exponentBits), leastA);
        const auto powerB = hn::Max(hn::And(b, exponentBits), leastB);
        const auto powerChange = hn::Max(hn::And(change, exponentBits), leastChange);
        auto variance = hn::Mul(hn::Mul(powerA, powerA), shareA);
        variance = hn::MulAdd(hn::Mul(powerB, powerB), shareB, variance);
        variance = hn::MulAdd(hn::Mul(powerChange, powerChange), shareChange, variance);
        const auto scale = hn::LoadU(lanes, scales + at);
        const auto scaled = hn::Mul(change, scale);
        variance = hn::Mul(variance, hn::Mul(scale, scale));
        hn::StoreU(scaled, lanes, changes + at);
        hn::StoreU(variance, lanes, variances + at);
        squares = hn::MulAdd(scaled, scaled, squares);
        total = hn::Add(total, variance);
    }
    sums.squares += hn::GetLane(hn::SumOfLanes(lanes, squares));
    sums.variances += hn::GetLane(hn::SumOfLanes(lanes, total));
    return at;
}

template <typename Lanes>
std::size_t addMisfit(Lanes lanes, const float *rests, const float *variances, std::size_t at,
                      std::size_t count, const FurtherVariance &further, Misfit &misfit)
{
    const auto constant = hn::Set(lanes, further.constant);
    const auto leak = hn::Set(lanes, further.leak);
    const auto rowNoise = hn::Set(lanes, further.rowNoise);
    auto sum = hn::Zero(lanes);
    auto largest = sum;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        auto variance = hn::Add(hn::LoadU(lanes, variances + at), constant);
        variance = hn::MulAdd(leak, hn::LoadU(lanes, further.columnNoise + at), variance);
        variance = hn::MulAdd(rowNoise, hn::LoadU(lanes, further.leverages + at), variance);
        const auto rest = hn::LoadU(lanes, rests + at);
        const auto ratio = hn::Div(hn::Mul(rest, rest), variance);
        sum = hn::Add(sum, ratio);
        largest = hn::Max(largest, ratio);
    }
    misfit.sum += hn::GetLane(hn::SumOfLanes(lanes, sum));
    misfit.largest = std::max(misfit.largest, hn::GetLane(hn::MaxOfLanes(lanes, largest)));
    return at;
}

} // namespace

RowSums subtractAll(const float *a, const float *b, std::size_t count, const Roundings &roundings,
                    float *changes, float *variances)
{
    RowSums sums;
    const std::size_t done =
        subtract(hn::ScalableTag<float>(), a, b, 0, count, roundings, changes, variances, sums);
    subtract(hn::CappedTag<float, 1>(), a, b, done, count, roundings, changes, variances, sums);
    return sums;
}

float dotOfFloats(const float *a, const float *b, std::size_t count)
{
    const hn::ScalableTag<float> lanes;
    auto sums = hn::Zero(lanes);
    std::size_t at = 0;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes))
        sums = hn::MulAdd(hn::LoadU(lanes, a + at), hn::LoadU(lanes, b + at), sums);
    float sum = hn::GetLane(hn::SumOfLanes(lanes, sums));
    for (; at < count; ++at)
        sum += a[at] * b[at];
    return sum;
}

Misfit wholeMisfit(const float *rests, const float *variances, std::size_t count,
                   const FurtherVariance &further)
{
    Misfit misfit;
    const std::size_t done = addMisfit(hn::ScalableTag<float>(), rests, variances, 0, count, further, misfit);
    addMisfit(hn::CappedTag<float, 1>(), rests, variances, done, count, further, misfit);
    return misfit;
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

RowSums subtractRow(const float *a, const float *b, std::size_t count, const Roundings &roundings,
                    float *changes, float *variances)
{
    return BEST_KERNEL(subtractAll)(a, b, count, roundings, changes, variances);
}

float weightedSum(const float *values, std::span<const float> weights)
{
    return BEST_KERNEL(dotOfFloats)(values, weights.data(), weights.size());
}

Misfit misfitOf(const float *rests, const float *variances, std::size_t count, const FurtherVariance &further)
{
    return BEST_KERNEL(wholeMisfit)(rests, variances, count, further);
}

} // namespace tensorgraft
#endif
