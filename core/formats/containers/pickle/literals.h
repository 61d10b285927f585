#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The ways in which pickles spell strings and large numbers. Each throws Error for a malformed one.
namespace tensorgraft::pickle {

void appendUtf8(std::string &out, std::uint32_t code);
/// The bytes of a quoted Python 2 string.
std::string unquote(std::string_view quoted);
/// From Python's `raw-unicode-escape` to UTF-8.
std::string decodeRawUnicode(std::string_view text);
/// Each byte as one code point.
std::string latin1ToUtf8(std::string_view bytes);

/// Between decimal digits and little-endian two's complement, in quadratic time.
std::string bigIntegerOf(std::string_view digits);
std::string decimalOf(std::string_view bigInteger);

} // namespace tensorgraft::pickle
