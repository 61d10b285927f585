#include "core/formats/containers/castagnoli.h"

#include <isa-l/crc.h>

#include <algorithm>

namespace tensorgraft {
namespace {

/// Of polynomials modulo Castagnoli's, whose highest bit is the constant term.
std::uint32_t product(std::uint32_t a, std::uint32_t b)
{
    std::uint32_t result = 0;
    for (; a != 0; a <<= 1U) {
        result ^= a >> 31U ? b : 0;
        b = b >> 1U ^ (b & 1U ? 0x82f63b78U : 0);
    }
    return result;
}

} // namespace

std::uint32_t extendCrc32c(std::uint32_t crc, const void *bytes, std::int64_t length)
{
    constexpr std::int64_t step = 1 << 30;
    auto *const begin = static_cast<unsigned char *>(const_cast<void *>(bytes));
    for (std::int64_t done = 0; done < length; done += step)
        crc = ~crc32_iscsi(begin + done, static_cast<int>(std::min(step, length - done)), ~crc);
    return crc;
}

std::uint32_t combineCrc32c(std::uint32_t first, std::uint32_t second, std::int64_t secondLength)
{
    // Each byte that follows multiplies the first sum by the eighth power of x.
    for (std::uint32_t power = 1U << 23U; secondLength > 0; secondLength /= 2, power = product(power, power))
        first = secondLength % 2 != 0 ? product(first, power) : first;
    return first ^ second;
}

} // namespace tensorgraft
