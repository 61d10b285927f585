#pragma once

#include "core/tensor/tensor.h"

#include <atomic>

// For finding that a whole tensor has turned to zero, although it is read in pieces and in any order.
namespace tensorgraft {

/// Returns at the first element that is not zero, so it costs nothing on weights.
bool areAllZero(const std::byte *elements, DType dtype, std::int64_t count);

/// Whether a result is zero everywhere. Thread-safe.
class ZeroWatch {
public:
    using Maker =
        std::function<void(std::int64_t first, std::int64_t count, std::byte *out, const Context &)>;

    /// Whether a piece of the result is zero, while no other is known not to be.
    bool isSuspect(const std::byte *piece, DType dtype, std::int64_t count) const;
    /// For a suspect piece that has lost values. Goes through the result, up to an element that is not zero.
    bool isZeroEverywhere(const Tensor &result, const Maker &make, const Context &context) const;

private:
    enum class Known : std::uint8_t { Nothing, AllZero, SomeValue };

    mutable std::atomic<Known> m_known = Known::Nothing;
};

} // namespace tensorgraft
