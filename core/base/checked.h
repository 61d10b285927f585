#pragma once

#include "core/base/error.h"

#include <cstdint>

// Arithmetic on numbers that came from a file or a recipe.
namespace tensorgraft {

inline std::int64_t checkedAdd(std::int64_t a, std::int64_t b)
{
    std::int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        throw Error("a number is too large for 64 bits");
    return sum;
}

inline std::int64_t checkedMultiply(std::int64_t a, std::int64_t b)
{
    std::int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
        throw Error("a number is too large for 64 bits");
    return product;
}

/// Whether [offset, offset + length) lies inside [0, size).
constexpr bool fitsWithin(std::int64_t offset, std::int64_t length, std::int64_t size)
{
    return offset >= 0 && length >= 0 && length <= size && offset <= size - length;
}

} // namespace tensorgraft
