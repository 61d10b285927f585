#pragma once

#include "core/tensor/tensor.h"

#include <algorithm>
#include <bit>

// What tells a real relation between two tensors from one that rounding and chance made.
namespace tensorgraft {

/// The precision of a floating dtype.
class Rounding {
public:
    explicit Rounding(DType dtype);

    /// The most that rounding can have moved a number that became `value`.
    double around(double value) const
    {
        constexpr std::uint64_t exponentBits = std::uint64_t{0x7ff} << 52U;
        const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & exponentBits);
        return std::max(power, m_smallestNormal) * m_halfStep;
    }
    double halfStep() const { return m_halfStep; }
    double smallestNormal() const { return m_smallestNormal; }

private:
    double m_halfStep;
    double m_smallestNormal;
};

/// Whether it has enough distinct values to be evidence: any two constants differ by a scale.
bool isVaried(const Tensor &tensor, const Context &context);

/// Whether the first differences fill the gaps between the values of `dtype` evenly, as rounding errors do.
/// Small noise on values that `dtype` holds also rounds away, but it huddles around them.
bool looksRounded(const Tensor &fine, const Tensor &coarse, DType dtype, const Context &context);

} // namespace tensorgraft
