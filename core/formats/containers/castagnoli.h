#pragma once

#include <cstdint>

// CRC-32C, with the conventions of zlib's crc32(): the sum of nothing is 0.
namespace tensorgraft {

std::uint32_t extendCrc32c(std::uint32_t crc, const void *bytes, std::int64_t length);
/// The sum of two ranges in a row, from the sum of each.
std::uint32_t combineCrc32c(std::uint32_t first, std::uint32_t second, std::int64_t secondLength);

} // namespace tensorgraft
