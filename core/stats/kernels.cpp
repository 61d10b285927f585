#include "core/stats/kernels.h"

#include "core/tensor/vector_targets.h"

#include <algorithm>

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/stats/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Lanes>
HWY_INLINE auto load(Lanes lanes, const double *values)
{
    return hn::LoadU(lanes, values);
}

template <typename Lanes>
HWY_INLINE auto load(Lanes lanes, const float *values)
{
    return hn::PromoteTo(lanes, hn::LoadU(hn::Rebind<float, Lanes>(), values));
}

/// Adds whole vectors from `at` on, and returns where it stopped.
template <typename Lanes, typename Number>
std::size_t addSums(Lanes lanes, const Number *values, std::size_t at, std::size_t count, Sums &sums)
{
    const auto zero = hn::Zero(lanes);
    const auto one = hn::Set(lanes, 1);
    const auto shift = hn::Set(lanes, values[0]);
    auto min = shift;
    auto max = shift;
    auto total = zero;
    auto squares = zero;
    auto zeros = zero;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        const auto value = load(lanes, values + at);
        const auto shifted = hn::Sub(value, shift);
        min = hn::Min(min, value);
        max = hn::Max(max, value);
        total = hn::Add(total, shifted);
        squares = hn::MulAdd(shifted, shifted, squares);
        zeros = hn::Add(zeros, hn::IfThenElseZero(hn::Eq(value, zero), one));
    }
    sums.min = std::min(sums.min, hn::GetLane(hn::MinOfLanes(lanes, min)));
    sums.max = std::max(sums.max, hn::GetLane(hn::MaxOfLanes(lanes, max)));
    sums.shifted += hn::GetLane(hn::SumOfLanes(lanes, total));
    sums.shiftedSquares += hn::GetLane(hn::SumOfLanes(lanes, squares));
    sums.zeros += static_cast<std::int64_t>(hn::GetLane(hn::SumOfLanes(lanes, zeros)));
    return at;
}

/// The same for floats, whose order and zeros need no doubles. Two chains of sums hide each other's latency.
std::size_t addFloatSums(const float *values, std::size_t count, Sums &sums)
{
    const hn::ScalableTag<float> floats;
    const hn::ScalableTag<double> doubles;
    const std::size_t half = hn::Lanes(doubles);
    if (hn::Lanes(floats) != 2 * half)
        return 0;
    const auto shift = hn::Set(doubles, values[0]);
    auto min = hn::Set(floats, values[0]);
    auto max = min;
    auto lowTotal = hn::Zero(doubles);
    auto highTotal = lowTotal;
    auto lowSquares = lowTotal;
    auto highSquares = lowTotal;
    std::size_t zeros = 0;
    std::size_t at = 0;
    for (; at + 2 * half <= count; at += 2 * half) {
        const auto value = hn::LoadU(floats, values + at);
        min = hn::Min(min, value);
        max = hn::Max(max, value);
        zeros += hn::CountTrue(floats, hn::Eq(value, hn::Zero(floats)));
        const auto low = hn::Sub(load(doubles, values + at), shift);
        const auto high = hn::Sub(load(doubles, values + at + half), shift);
        lowTotal = hn::Add(lowTotal, low);
        highTotal = hn::Add(highTotal, high);
        lowSquares = hn::MulAdd(low, low, lowSquares);
        highSquares = hn::MulAdd(high, high, highSquares);
    }
    sums = {hn::GetLane(hn::MinOfLanes(floats, min)), hn::GetLane(hn::MaxOfLanes(floats, max)),
            hn::GetLane(hn::SumOfLanes(doubles, hn::Add(lowTotal, highTotal))),
            hn::GetLane(hn::SumOfLanes(doubles, hn::Add(lowSquares, highSquares))),
            static_cast<std::int64_t>(zeros)};
    return at;
}

template <typename Lanes, typename Number>
std::size_t addPairSums(Lanes lanes, const Number *as, const Number *bs, std::size_t at, std::size_t count,
                        double rtol, PairSums<double> &sums)
{
    const auto relative = hn::Set(lanes, rtol);
    auto squaresA = hn::Zero(lanes);
    auto squaresB = squaresA;
    auto products = squaresA;
    auto squaredErrors = squaresA;
    auto maxError = squaresA;
    auto maxExcess = squaresA;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        const auto a = load(lanes, as + at);
        const auto b = load(lanes, bs + at);
        const auto error = hn::Abs(hn::Sub(a, b));
        squaresA = hn::MulAdd(a, a, squaresA);
        squaresB = hn::MulAdd(b, b, squaresB);
        products = hn::MulAdd(a, b, products);
        squaredErrors = hn::MulAdd(error, error, squaredErrors);
        maxError = hn::Max(maxError, error);
        maxExcess = hn::Max(maxExcess, hn::NegMulAdd(relative, hn::Abs(b), error));
    }
    sums.squaresA += hn::GetLane(hn::SumOfLanes(lanes, squaresA));
    sums.squaresB += hn::GetLane(hn::SumOfLanes(lanes, squaresB));
    sums.products += hn::GetLane(hn::SumOfLanes(lanes, products));
    sums.squaredErrors += hn::GetLane(hn::SumOfLanes(lanes, squaredErrors));
    sums.maxError = std::max(sums.maxError, hn::GetLane(hn::MaxOfLanes(lanes, maxError)));
    sums.maxExcess = std::max(sums.maxExcess, hn::GetLane(hn::MaxOfLanes(lanes, maxExcess)));
    return at;
}

template <typename Number>
Sums allSums(const Number *values, std::size_t count)
{
    Sums sums;
    std::size_t done = 0;
    if constexpr (std::is_same_v<Number, float>)
        done = addFloatSums(values, count, sums);
    else
        done = addSums(hn::ScalableTag<double>(), values, 0, count, sums);
    addSums(hn::CappedTag<double, 1>(), values, done, count, sums);
    return sums;
}

template <typename Number>
PairSums<double> allPairSums(const Number *a, const Number *b, std::size_t count, double rtol)
{
    PairSums<double> sums;
    const std::size_t done = addPairSums(hn::ScalableTag<double>(), a, b, 0, count, rtol, sums);
    addPairSums(hn::CappedTag<double, 1>(), a, b, done, count, rtol, sums);
    return sums;
}

template <typename Narrow>
std::size_t widenVectors(const std::byte *in, float *out, std::size_t count)
{
    const hn::ScalableTag<float> lanes;
    const hn::Rebind<Narrow, decltype(lanes)> narrowLanes;
    std::size_t at = 0;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes))
        hn::StoreU(hn::PromoteTo(lanes, hn::LoadU(narrowLanes, reinterpret_cast<const Narrow *>(in) + at)),
                   lanes, out + at);
    return at;
}

} // namespace

std::size_t widen(const std::byte *in, DType dtype, float *out, std::size_t count)
{
    // Where Highway emulates float16, it loses NaN and Inf.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if (dtype == DType::Float16)
        return widenVectors<hwy::float16_t>(in, out, count);
#endif
    return dtype == DType::BFloat16 ? widenVectors<hwy::bfloat16_t>(in, out, count) : 0;
}

Sums floatSums(const float *values, std::size_t count)
{
    return allSums(values, count);
}

Sums doubleSums(const double *values, std::size_t count)
{
    return allSums(values, count);
}

PairSums<double> floatPairSums(const float *a, const float *b, std::size_t count, double rtol)
{
    return allPairSums(a, b, count, rtol);
}

PairSums<double> doublePairSums(const double *a, const double *b, std::size_t count, double rtol)
{
    return allPairSums(a, b, count, rtol);
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

std::size_t widenToFloats(const std::byte *in, DType dtype, float *out, std::size_t count)
{
    return BEST_KERNEL(widen)(in, dtype, out, count);
}

Sums sumsOf(std::span<const float> values)
{
    return BEST_KERNEL(floatSums)(values.data(), values.size());
}

Sums sumsOf(std::span<const double> values)
{
    return BEST_KERNEL(doubleSums)(values.data(), values.size());
}

PairSums<double> pairSumsOf(std::span<const float> a, std::span<const float> b, double rtol)
{
    return BEST_KERNEL(floatPairSums)(a.data(), b.data(), a.size(), rtol);
}

PairSums<double> pairSumsOf(std::span<const double> a, std::span<const double> b, double rtol)
{
    return BEST_KERNEL(doublePairSums)(a.data(), b.data(), a.size(), rtol);
}

} // namespace tensorgraft
#endif
