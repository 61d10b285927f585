// Blocks whose scale follows from their extremes. The arithmetic is in the order that gives ggml's bytes.
#include "core/quantize/bit_fields.h"
#include "core/quantize/kernels.h"
#include "core/tensor/small_float.h"
#include "core/tensor/vector_targets.h"

#include <array>

// Highway compiles this file once for each instruction set, and the compiler vectorises the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/quantize/plain_blocks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

constexpr int blockSize = 32;
/// Blocks whose scales are worked out together, in vectors.
constexpr int batchSize = 64;

/// Turns a float's bits into an integer of the same order, and back.
HWY_INLINE std::int32_t ordered(std::int32_t bits)
{
    return bits ^ (bits >> 31 & INT32_MAX);
}

/// As integers, magnitudes keep their order and NaN is the largest.
HWY_INLINE float magnitudeOf(const float *values, std::int64_t count)
{
    std::int32_t largest = 0;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i)
        largest = std::max(largest, std::bit_cast<std::int32_t>(values[i]) & INT32_MAX);
    return std::bit_cast<float>(largest);
}

HWY_INLINE std::pair<float, float> rangeOf(const float *block)
{
    std::int32_t low = INT32_MAX;
    std::int32_t high = INT32_MIN;
    for (int i = 0; i < blockSize; ++i) {
        const std::int32_t key = ordered(std::bit_cast<std::int32_t>(block[i]));
        low = std::min(low, key);
        high = std::max(high, key);
    }
    return {std::bit_cast<float>(ordered(low)), std::bit_cast<float>(ordered(high))};
}

/// The first value of the largest magnitude.
HWY_INLINE float extremeOf(const float *block)
{
    const auto [low, high] = rangeOf(block);
    if (-low != high)
        return -low > high ? low : high;
    while (std::abs(*block) != high)
        ++block;
    return *block;
}

/// scale 2, [minimum 2], [fifth bits 4], levels.
template <int Bits, bool HasMinimum>
HWY_INLINE std::uint8_t *encodeBatch(const float *values, int blocks, std::uint8_t *__restrict out)
{
    constexpr int top = (1 << Bits) - 1;
    constexpr int middle = 1 << (Bits - 1);
    constexpr float stepsInSpan = Bits == 8 ? middle - 1 : HasMinimum ? top : -middle;

    std::array<float, batchSize> spans;
    std::array<float, batchSize> minima;
    for (int b = 0; b < blocks; ++b) {
        const float *block = values + std::ptrdiff_t{b} * blockSize;
        if constexpr (HasMinimum) {
            const auto [low, high] = rangeOf(block);
            minima[b] = low;
            spans[b] = high - low;
        } else {
            spans[b] = Bits == 8 ? magnitudeOf(block, blockSize) : extremeOf(block);
        }
    }

    std::array<float, batchSize> inverses;
    std::array<std::uint16_t, batchSize> scales;
    for (int b = 0; b < blocks; ++b) {
        const float scale = spans[b] / stepsInSpan;
        inverses[b] = std::abs(scale) >= std::numeric_limits<float>::min() ? 1 / scale : 0;
        scales[b] = Float16::from(scale).bits;
    }

    for (int b = 0; b < blocks; ++b, values += blockSize) {
        out = putWord(scales[b], out);
        if constexpr (Bits == 8) {
            // Adding the float just below a half, and truncating, rounds ties away from zero.
            for (int i = 0; i < blockSize; ++i) {
                const float steps = values[i] * inverses[b];
                out[i] = static_cast<int>(steps + std::copysign(0x1.fffffep-2F, steps));
            }
            out += blockSize;
        } else {
            std::array<std::uint8_t, blockSize> levels;
            for (int i = 0; i < blockSize; ++i) {
                const float level = HasMinimum ? (values[i] - minima[b]) * inverses[b] + 0.5F
                                               : values[i] * inverses[b] + (middle + 0.5F);
                levels[i] = std::min(static_cast<int>(level), top);
            }
            if constexpr (HasMinimum)
                out = putWord(Float16::from(minima[b]).bits, out);
            if constexpr (Bits == 5)
                out = putFields<blockSize, 1, 1, 4>(levels.data(), out);
            out = putFields<blockSize, 4, 16>(levels.data(), out);
        }
    }
    return out;
}

template <int Bits, bool HasMinimum = false>
void encodeAll(const float *values, std::int64_t blocks, std::uint8_t *out)
{
    for (std::int64_t done = 0; done < blocks; done += batchSize) {
        const auto batch = static_cast<int>(std::min<std::int64_t>(batchSize, blocks - done));
        out = encodeBatch<Bits, HasMinimum>(values + done * blockSize, batch, out);
    }
}

} // namespace

float largestOf(const float *values, std::int64_t count)
{
    return magnitudeOf(values, count);
}

void raiseAll(const float *values, std::int64_t blocks, float *largest)
{
    for (std::int64_t b = 0; b < blocks; ++b)
        largest[b] = std::max(largest[b], magnitudeOf(values + b * float8BlockSide, float8BlockSide));
}

void scaleToFloat8(const float *values, std::int64_t blocks, const float *factors,
                   std::uint8_t *__restrict out)
{
    for (std::int64_t b = 0; b < blocks; ++b, values += float8BlockSide, out += float8BlockSide) {
        for (int i = 0; i < float8BlockSide; ++i)
            out[i] = Float8E4M3FN::from(values[i] * factors[b]).bits;
    }
}

void encodePlain(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out)
{
    switch (type) {
    case GgmlType::Q4_0: encodeAll<4>(values, blocks, out); break;
    case GgmlType::Q5_0: encodeAll<5>(values, blocks, out); break;
    case GgmlType::Q5_1: encodeAll<5, true>(values, blocks, out); break;
    default: encodeAll<8>(values, blocks, out);
    }
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

float largestMagnitude(const float *values, std::int64_t count)
{
    return BEST_KERNEL(largestOf)(values, count);
}

void raiseToMagnitudes(const float *values, std::int64_t blocks, float *largest)
{
    BEST_KERNEL(raiseAll)(values, blocks, largest);
}

void encodeFloat8(const float *values, std::int64_t blocks, const float *factors, std::uint8_t *out)
{
    BEST_KERNEL(scaleToFloat8)(values, blocks, factors, out);
}

void encodePlainBlocks(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out,
                       Instructions instructions)
{
    (instructions == Instructions::Best ? BEST_KERNEL(encodePlain)
                                        : HWY_STATIC_DISPATCH(encodePlain))(type, values, blocks, out);
}

} // namespace tensorgraft
#endif
