#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

// The floating types narrower than float32. Conversions round to nearest, ties to even, and treat
// overflow as torch does. They are written with selections, not branches, so that loops vectorise.
namespace tensorgraft {

enum class FloatSpecials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// All ones is NaN; there is no infinity, and overflow saturates.
    Finite,
    /// Negative zero is NaN; there is no infinity, and overflow gives NaN.
    FiniteUnsignedZero,
};

template <typename Storage, int MantissaBits, int Bias, FloatSpecials Specials>
struct SmallFloat {
    Storage bits;

    static constexpr int width = 8 * sizeof(Storage);
    static constexpr std::uint32_t signBit = 1U << (width - 1);
    static constexpr int dropped = 23 - MantissaBits;
    static constexpr std::uint32_t rebias = std::uint32_t{127 - Bias} << 23U;
    static constexpr std::uint32_t floatInfinity = 0x7f800000;
    static constexpr std::uint32_t largest = Specials == FloatSpecials::Ieee
                                                 ? signBit - 1 - (1U << MantissaBits)
                                             : Specials == FloatSpecials::Finite ? signBit - 2
                                                                                 : signBit - 1;
    /// A float whose last bit is worth our smallest subnormal: adding to it rounds to that step.
    static constexpr std::uint32_t subnormalAnchor = std::uint32_t{127 + 1 - Bias + dropped} << 23U;
    /// The smallest magnitude that rounds past the largest value.
    static constexpr float overflowsAt = std::bit_cast<float>(
        (largest << dropped) + rebias + (1U << (dropped - 1)) + (largest % 2 == 0 ? 1 : 0));

    static constexpr bool hasInfinity = Specials == FloatSpecials::Ieee;
    static constexpr bool hasSign = true;

    float toFloat() const
    {
        if constexpr (Bias == 127)
            return std::bit_cast<float>(std::uint32_t{bits} << dropped);
        const std::uint32_t magnitude = bits & (signBit - 1);
        const float subnormal =
            std::bit_cast<float>(subnormalAnchor + magnitude) - std::bit_cast<float>(subnormalAnchor);
        std::uint32_t result = magnitude < 1U << MantissaBits ? std::bit_cast<std::uint32_t>(subnormal)
                                                              : (magnitude << dropped) + rebias;
        result = magnitude > largest ? floatInfinity | magnitude << dropped : result;
        if constexpr (Specials == FloatSpecials::FiniteUnsignedZero)
            result = bits == signBit ? floatInfinity | 1U << 22U : result;
        return std::bit_cast<float>(result | (bits & signBit) << (32 - width));
    }

    static SmallFloat from(float value)
    {
        const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
        const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> (32 - width) & signBit;
        std::uint32_t result =
            (magnitude - rebias + (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1U)) >> dropped;
        if constexpr (Bias != 127) {
            const float anchored = std::bit_cast<float>(magnitude) + std::bit_cast<float>(subnormalAnchor);
            const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(anchored) - subnormalAnchor;
            result = magnitude < rebias + (1U << 23U) ? subnormal : result;
        }
        if constexpr (Specials == FloatSpecials::FiniteUnsignedZero)
            return {static_cast<Storage>(result > largest ? signBit : result == 0 ? 0 : result | sign)};
        constexpr std::uint32_t overflow = Specials == FloatSpecials::Ieee ? largest + 1 : largest;
        constexpr std::uint32_t nan = width == 8 ? signBit - 1 : overflow | 1U << (MantissaBits - 1);
        return {static_cast<Storage>((magnitude > floatInfinity ? nan : std::min(result, overflow)) | sign)};
    }
};

using Float16 = SmallFloat<std::uint16_t, 10, 15, FloatSpecials::Ieee>;
using BFloat16 = SmallFloat<std::uint16_t, 7, 127, FloatSpecials::Ieee>;
using Float8E4M3FN = SmallFloat<std::uint8_t, 3, 7, FloatSpecials::Finite>;
using Float8E5M2 = SmallFloat<std::uint8_t, 2, 15, FloatSpecials::Ieee>;
using Float8E4M3FNUZ = SmallFloat<std::uint8_t, 3, 8, FloatSpecials::FiniteUnsignedZero>;
using Float8E5M2FNUZ = SmallFloat<std::uint8_t, 2, 16, FloatSpecials::FiniteUnsignedZero>;

/// A bare exponent: 2^(bits - 127), and 255 is NaN.
struct Float8E8M0FNU {
    std::uint8_t bits;

    static constexpr float overflowsAt = 0x1.8p127F;
    static constexpr bool hasInfinity = false;
    static constexpr bool hasSign = false;

    float toFloat() const
    {
        const std::uint32_t halfMantissa = bits == 0 || bits == 255 ? 1U << 22U : 0;
        return std::bit_cast<float>(std::uint32_t{bits} << 23U | halfMantissa);
    }

    static Float8E8M0FNU from(float value)
    {
        const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & 0x7fffffffU;
        const std::uint32_t half = 1U << 22U;
        // The smallest value is the subnormal `half`, so the first tie lies halfway from there.
        const bool isSmallest = magnitude < half + half / 2;
        return {static_cast<std::uint8_t>(isSmallest ? 0 : std::min((magnitude + half) >> 23U, 255U))};
    }
};

/// 1 when `value` is too large for `Small`, or has an infinity or a sign that `Small` lacks.
template <typename Small>
unsigned misfitsIn(float value)
{
    const float magnitude = std::abs(value);
    const unsigned isKeptInfinity = Small::hasInfinity && magnitude == std::numeric_limits<float>::infinity();
    return (unsigned{magnitude >= Small::overflowsAt} & ~isKeptInfinity) |
           unsigned{!Small::hasSign && value < 0};
}

} // namespace tensorgraft
