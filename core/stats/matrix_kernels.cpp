#include "core/stats/matrix_kernels.h"

#include "core/tensor/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/stats/matrix_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Adds the products of one row with four that follow each other. Four sums hide each other's latency.
void addFourDots(const double *row, const double *others, std::size_t count, double *sums)
{
    const hn::ScalableTag<double> lanes;
    auto first = hn::Zero(lanes);
    auto second = first;
    auto third = first;
    auto fourth = first;
    std::size_t at = 0;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        const auto value = hn::LoadU(lanes, row + at);
        first = hn::MulAdd(value, hn::LoadU(lanes, others + at), first);
        second = hn::MulAdd(value, hn::LoadU(lanes, others + count + at), second);
        third = hn::MulAdd(value, hn::LoadU(lanes, others + 2 * count + at), third);
        fourth = hn::MulAdd(value, hn::LoadU(lanes, others + 3 * count + at), fourth);
    }
    sums[0] += hn::GetLane(hn::SumOfLanes(lanes, first));
    sums[1] += hn::GetLane(hn::SumOfLanes(lanes, second));
    sums[2] += hn::GetLane(hn::SumOfLanes(lanes, third));
    sums[3] += hn::GetLane(hn::SumOfLanes(lanes, fourth));
    for (; at < count; ++at) {
        for (std::size_t other = 0; other < 4; ++other)
            sums[other] += row[at] * others[other * count + at];
    }
}

} // namespace

double dotOf(const double *a, const double *b, std::size_t count)
{
    const hn::ScalableTag<double> lanes;
    const std::size_t width = hn::Lanes(lanes);
    auto even = hn::Zero(lanes);
    auto odd = even;
    std::size_t at = 0;
    for (; at + 2 * width <= count; at += 2 * width) {
        even = hn::MulAdd(hn::LoadU(lanes, a + at), hn::LoadU(lanes, b + at), even);
        odd = hn::MulAdd(hn::LoadU(lanes, a + at + width), hn::LoadU(lanes, b + at + width), odd);
    }
    double sum = hn::GetLane(hn::SumOfLanes(lanes, hn::Add(even, odd)));
    for (; at < count; ++at)
        sum += a[at] * b[at];
    return sum;
}

void addScaledTo(double *sums, const double *values, double factor, std::size_t count)
{
    const hn::ScalableTag<double> lanes;
    const auto factors = hn::Set(lanes, factor);
    std::size_t at = 0;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes))
        hn::StoreU(hn::MulAdd(factors, hn::LoadU(lanes, values + at), hn::LoadU(lanes, sums + at)), lanes,
                   sums + at);
    for (; at < count; ++at)
        sums[at] += factor * values[at];
}

void rotateBy(double *a, double *b, double cosine, double sine, std::size_t count)
{
    const hn::ScalableTag<double> lanes;
    const auto cosines = hn::Set(lanes, cosine);
    const auto sines = hn::Set(lanes, sine);
    std::size_t at = 0;
    for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
        const auto first = hn::LoadU(lanes, a + at);
        const auto second = hn::LoadU(lanes, b + at);
        hn::StoreU(hn::MulAdd(sines, second, hn::Mul(cosines, first)), lanes, a + at);
        hn::StoreU(hn::NegMulAdd(sines, first, hn::Mul(cosines, second)), lanes, b + at);
    }
    for (; at < count; ++at) {
        const double first = a[at];
        a[at] = cosine * first + sine * b[at];
        b[at] = cosine * b[at] - sine * first;
    }
}

void addGramTo(double *gram, std::size_t size, const double *rows, std::size_t length)
{
    for (std::size_t i = 0; i < size; ++i) {
        std::size_t j = 0;
        for (; j + 3 <= i; j += 4)
            addFourDots(rows + i * length, rows + j * length, length, gram + i * size + j);
        for (; j <= i; ++j)
            gram[i * size + j] += dotOf(rows + i * length, rows + j * length, length);
    }
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

double dot(const double *a, const double *b, std::size_t count)
{
    return BEST_KERNEL(dotOf)(a, b, count);
}

void addScaled(double *sums, const double *values, double factor, std::size_t count)
{
    BEST_KERNEL(addScaledTo)(sums, values, factor, count);
}

void rotate(double *a, double *b, double cosine, double sine, std::size_t count)
{
    BEST_KERNEL(rotateBy)(a, b, cosine, sine, count);
}

void addGram(std::span<double> gram, std::size_t size, std::span<const double> rows)
{
    BEST_KERNEL(addGramTo)(gram.data(), size, rows.data(), rows.size() / size);
}

} // namespace tensorgraft
#endif
