// A group's step and offset are small integers times float16 units that the block shares. The units follow
// from the block's extremes. Then each group tries the integers around those that would just span it, and
// keeps the pair with the least weighted squared error. What is tried can be stored, so no rounding spoils it
// later.
#include "core/quantize/bit_fields.h"
#include "core/quantize/kernels.h"
#include "core/tensor/small_float.h"
#include "core/tensor/vector_targets.h"

#include <array>

// Highway compiles this file once for each instruction set. Each lane searches for a group of its own.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/quantize/k_blocks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorgraft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Lanes = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Lanes>;
constexpr Lanes lanes;
constexpr int blockSize = 256;

HWY_INLINE Vector all(float value)
{
    return hn::Set(lanes, value);
}

HWY_INLINE Vector nearestIn(Vector value, float low, float high)
{
    return hn::Round(hn::Min(hn::Max(value, all(low)), all(high)));
}

HWY_INLINE Vector inverseOf(Vector step)
{
    return hn::IfThenZeroElse(hn::Eq(step, all(0)), hn::Div(all(1), step));
}

/// The least float16 that is no less, so that the largest group is within reach and a tiny one is not lost.
Float16 unitFor(float least)
{
    Float16 unit = Float16::from(std::min(least, 65504.0F));
    if (unit.toFloat() < least && unit.bits < Float16::largest)
        ++unit.bits;
    return unit;
}

/// A block whose values are each `step * level - offset`, with levels from 0 to `Top`.
template <int Count, int Top>
class Groups {
public:
    static constexpr int size = blockSize / Count;
    using Each = std::array<float, Count>;

    Each low;
    Each high;

    explicit Groups(const float *values) : m_values(values)
    {
        for (int i = 0; i < size; ++i) {
            for (int group = 0; group < Count; ++group)
                m_across[i][group] = values[group * size + i];
        }
        for (std::size_t group = 0; group < Count; group += hn::Lanes(lanes)) {
            Vector least = at(0, group);
            Vector most = least;
            for (int i = 1; i < size; ++i) {
                least = hn::Min(least, at(i, group));
                most = hn::Max(most, at(i, group));
            }
            // Large weights matter more to a model, so a miss counts up to twice there.
            const Vector extreme = hn::Max(hn::Abs(least), hn::Abs(most));
            for (int i = 0; i < size; ++i)
                hn::StoreU(hn::Add(hn::Abs(at(i, group)), extreme), lanes, &m_weights[i][group]);
            // Adding zero drops the sign of a zero, which Min and Max treat differently by processor.
            hn::StoreU(hn::Add(least, all(0)), lanes, &low[group]);
            hn::StoreU(hn::Add(most, all(0)), lanes, &high[group]);
        }
    }

    /// Of the groups from `group` on, with each value at its nearest level.
    HWY_INLINE Vector errors(std::size_t group, Vector step, Vector offset) const
    {
        const Vector inverse = inverseOf(step);
        Vector sums[2] = {all(0), all(0)}; // NOLINT(modernize-avoid-c-arrays)
        for (int i = 0; i < size; i += 2) {
            for (int chain = 0; chain < 2; ++chain) {
                const Vector value = hn::Add(at(i + chain, group), offset);
                const Vector level = nearestIn(hn::Mul(value, inverse), 0, Top);
                const Vector miss = hn::Sub(value, hn::Mul(level, step));
                const Vector weight = hn::LoadU(lanes, &m_weights[i + chain][group]);
                sums[chain] = hn::Add(sums[chain], hn::Mul(hn::Mul(miss, miss), weight));
            }
        }
        return hn::Add(sums[0], sums[1]);
    }

    HWY_INLINE void putLevels(int group, float step, float offset, std::uint8_t *__restrict levels) const
    {
        const float inverse = step == 0 ? 0 : 1 / step;
        for (int i = group * size; i < (group + 1) * size; ++i) {
            const float level = (m_values[i] + offset) * inverse + 0.5F;
            levels[i] = static_cast<int>(std::min(std::max(level, 0.0F), float{Top}));
        }
    }

private:
    HWY_INLINE Vector at(int i, std::size_t group) const { return hn::LoadU(lanes, &m_across[i][group]); }

    const float *m_values;
    alignas(32) std::array<Each, size> m_across;
    alignas(32) std::array<Each, size> m_weights;
};

/// Eight scales and eight minima of six bits in twelve bytes. The last four of each are split.
std::uint8_t *putSixBitPairs(const std::array<float, 8> &scales, const std::array<float, 8> &minima,
                             std::uint8_t *out)
{
    for (int i = 0; i < 4; ++i) {
        const auto scale = static_cast<int>(scales[i + 4]);
        const auto minimum = static_cast<int>(minima[i + 4]);
        out[i] = static_cast<int>(scales[i]) | scale >> 4 << 6;
        out[i + 4] = static_cast<int>(minima[i]) | minimum >> 4 << 6;
        out[i + 8] = (scale & 15) | (minimum & 15) << 4;
    }
    return out + 12;
}

/// Q4_K and Q5_K: unit of the scales 2, of the minima 2, both 12, [fifth bits 32], nibbles 128.
template <int Bits>
std::uint8_t *encodeWithMinima(const float *values, std::uint8_t *out)
{
    constexpr int top = (1 << Bits) - 1;
    constexpr float most = 63;
    Groups<8, top> groups(values);
    float widest = 0;
    float deepest = 0;
    for (int group = 0; group < 8; ++group) {
        // An offset cannot be negative.
        groups.low[group] = std::min(groups.low[group], 0.0F);
        widest = std::max(widest, groups.high[group] - groups.low[group]);
        deepest = std::max(deepest, -groups.low[group]);
    }
    // Both leave the search some room above the extremes.
    const Float16 scaleUnit = unitFor(widest / ((top - 1) * most));
    const Float16 minimumUnit = unitFor(deepest / (most - 2));
    const Vector perScale = all(scaleUnit.toFloat());
    const Vector perMinimum = all(minimumUnit.toFloat());

    std::array<float, 8> scales;
    std::array<float, 8> minima;
    for (std::size_t group = 0; group < 8; group += hn::Lanes(lanes)) {
        const Vector low = hn::LoadU(lanes, &groups.low[group]);
        const Vector high = hn::LoadU(lanes, &groups.high[group]);
        const Vector spanning = hn::Mul(hn::Sub(high, low), inverseOf(hn::Mul(perScale, all(top))));
        Vector leastError = all(std::numeric_limits<float>::infinity());
        Vector bestScale = all(0);
        Vector bestMinimum = all(0);
        for (int wider = -3; wider <= 4; ++wider) {
            const Vector scale = nearestIn(hn::Add(spanning, all(static_cast<float>(wider))), 0, most);
            const Vector step = hn::Mul(scale, perScale);
            const Vector centring = hn::Mul(hn::Sub(hn::Mul(step, all(top)), hn::Add(low, high)),
                                            hn::Mul(inverseOf(perMinimum), all(0.5F)));
            // The offsets that are tried lie a seventh of a step apart, or as near as their unit allows.
            const Vector stride =
                nearestIn(hn::Mul(hn::Mul(step, all(1.0F / 7)), inverseOf(perMinimum)), 1, 15);
            const Vector reach = hn::Add(stride, stride);
            const Vector centre = hn::Round(hn::Min(hn::Max(centring, reach), hn::Sub(all(most), reach)));
            for (int lower = -2; lower <= 2; ++lower) {
                const Vector minimum = hn::Add(centre, hn::Mul(stride, all(static_cast<float>(lower))));
                const Vector error = groups.errors(group, step, hn::Mul(minimum, perMinimum));
                const auto isBetter = hn::Lt(error, leastError);
                leastError = hn::Min(error, leastError);
                bestScale = hn::IfThenElse(isBetter, scale, bestScale);
                bestMinimum = hn::IfThenElse(isBetter, minimum, bestMinimum);
            }
        }
        hn::StoreU(bestScale, lanes, &scales[group]);
        hn::StoreU(bestMinimum, lanes, &minima[group]);
    }

    std::array<std::uint8_t, blockSize> levels;
    for (int group = 0; group < 8; ++group)
        groups.putLevels(group, scales[group] * scaleUnit.toFloat(), minima[group] * minimumUnit.toFloat(),
                         levels.data());
    out = putSixBitPairs(scales, minima, putWord(minimumUnit.bits, putWord(scaleUnit.bits, out)));
    if constexpr (Bits == 5)
        out = putFields<blockSize, 1, 32, 4>(levels.data(), out);
    return putFields<blockSize, 4, 32>(levels.data(), out);
}

/// Q6_K: nibbles 128, upper pairs of bits 64, signed scales 16, their unit 2.
std::uint8_t *encodeAroundZero(const float *values, std::uint8_t *out)
{
    constexpr float zeroLevel = 32;
    constexpr float most = 127;
    const Groups<16, 63> groups(values);
    // There is one more level below zero than above, so a scale's sign puts the group's extreme there.
    std::array<float, 16> extremes;
    float largest = 0;
    for (int group = 0; group < 16; ++group) {
        extremes[group] = -groups.low[group] > groups.high[group] ? groups.low[group] : groups.high[group];
        largest = std::max(largest, std::abs(extremes[group]));
    }
    const Float16 unit = unitFor(largest / (zeroLevel * (most - 4)));
    const Vector perScale = all(unit.toFloat());

    std::array<float, 16> scales;
    for (std::size_t group = 0; group < 16; group += hn::Lanes(lanes)) {
        const Vector spanning =
            hn::Mul(hn::LoadU(lanes, &extremes[group]), inverseOf(hn::Mul(perScale, all(-zeroLevel))));
        Vector leastError = all(std::numeric_limits<float>::infinity());
        Vector bestScale = all(0);
        for (int wider = -3; wider <= 12; ++wider) {
            const Vector size =
                nearestIn(hn::Add(hn::Abs(spanning), all(static_cast<float>(wider))), 0, most);
            const Vector scale = hn::CopySign(size, spanning);
            const Vector step = hn::Mul(scale, perScale);
            const Vector error = groups.errors(group, step, hn::Mul(step, all(zeroLevel)));
            bestScale = hn::IfThenElse(hn::Lt(error, leastError), scale, bestScale);
            leastError = hn::Min(error, leastError);
        }
        hn::StoreU(bestScale, lanes, &scales[group]);
    }

    std::array<std::uint8_t, blockSize> levels;
    for (int group = 0; group < 16; ++group) {
        const float step = scales[group] * unit.toFloat();
        groups.putLevels(group, step, step * zeroLevel, levels.data());
    }
    out = putFields<blockSize, 2, 32, 4>(levels.data(), putFields<blockSize, 4, 64>(levels.data(), out));
    for (const float scale : scales)
        *out++ = static_cast<int>(scale);
    return putWord(unit.bits, out);
}

} // namespace

void encodeK(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out)
{
    const auto encode = type == GgmlType::Q4_K   ? encodeWithMinima<4>
                        : type == GgmlType::Q5_K ? encodeWithMinima<5>
                                                 : encodeAroundZero;
    for (std::int64_t block = 0; block < blocks; ++block)
        out = encode(values + block * blockSize, out);
}

} // namespace tensorgraft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorgraft {

void encodeKBlocks(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out,
                   Instructions instructions)
{
    (instructions == Instructions::Best ? BEST_KERNEL(encodeK) : HWY_STATIC_DISPATCH(encodeK))(type, values,
                                                                                               blocks, out);
}

} // namespace tensorgraft
#endif
