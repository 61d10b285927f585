#include "core/formats/containers/pickle/literals.h"

#include "core/base/error.h"

#include <utf8cpp/utf8.h>

#include <algorithm>
#include <charconv>
#include <optional>

namespace tensorgraft::pickle {
namespace {

/// Python's own limit.
constexpr std::size_t maxDigits = 4300;

/// Takes as many digits as there are, up to `most`; nothing when there are fewer than `fewest`.
std::optional<std::uint32_t> takeDigits(std::string_view &text, std::size_t fewest, std::size_t most,
                                        int base)
{
    const std::string_view digits = text.substr(0, most);
    std::uint32_t number = 0;
    const std::size_t taken =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ptr - digits.data();
    if (taken < fewest)
        return std::nullopt;
    text.remove_prefix(taken);
    return number;
}

std::uint32_t takeHex(std::string_view &text, std::size_t digits)
{
    if (const std::optional<std::uint32_t> number = takeDigits(text, digits, digits, 16))
        return *number;
    throw Error("a string has a broken escape");
}

unsigned char takeByte(std::string_view &text)
{
    const auto byte = static_cast<unsigned char>(text.front());
    text.remove_prefix(1);
    return byte;
}

void negate(std::string &number)
{
    unsigned carry = 1;
    for (char &byte : number) {
        carry += 0xffU - static_cast<unsigned char>(byte);
        byte = static_cast<char>(carry);
        carry >>= 8U;
    }
}

} // namespace

void appendUtf8(std::string &out, std::uint32_t code)
{
    if (code > 0x10ffff)
        throw Error("a string has a character beyond Unicode");
    // Unchecked, because a Python string may hold a lone surrogate.
    utf8::unchecked::append(code, std::back_inserter(out));
}

std::string unquote(std::string_view quoted)
{
    if (quoted.size() < 2 || quoted.front() != quoted.back() || (quoted[0] != '\'' && quoted[0] != '"'))
        throw Error("a string lacks its quotes");
    constexpr std::string_view letters = "\\'\"abfnrtv";
    constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
    std::string out;
    for (std::string_view text = quoted.substr(1, quoted.size() - 2); !text.empty();) {
        const auto byte = static_cast<char>(takeByte(text));
        if (byte != '\\' || text.empty()) {
            out += byte;
        } else if (letters.find(text[0]) != std::string_view::npos) {
            out += meanings[letters.find(static_cast<char>(takeByte(text)))];
        } else if (text[0] == 'x') {
            text.remove_prefix(1);
            out += static_cast<char>(takeHex(text, 2));
        } else {
            out += static_cast<char>(takeDigits(text, 1, 3, 8).value_or('\\'));
        }
    }
    return out;
}

std::string decodeRawUnicode(std::string_view text)
{
    std::string out;
    while (!text.empty()) {
        std::uint32_t code = takeByte(text);
        if (code == '\\' && (text.starts_with('u') || text.starts_with('U'))) {
            const std::size_t digits = takeByte(text) == 'u' ? 4 : 8;
            code = takeHex(text, digits);
        } else if (code == '\\' && text.starts_with('\\')) {
            out += static_cast<char>(takeByte(text));
        }
        appendUtf8(out, code);
    }
    return out;
}

std::string latin1ToUtf8(std::string_view bytes)
{
    std::string out;
    const auto *codes = reinterpret_cast<const unsigned char *>(bytes.data());
    utf8::unchecked::utf32to8(codes, codes + bytes.size(), std::back_inserter(out));
    return out;
}

std::string bigIntegerOf(std::string_view digits)
{
    const bool isNegative = digits.starts_with('-');
    digits.remove_prefix(isNegative ? 1 : 0);
    if (digits.empty() || digits.size() > maxDigits ||
        digits.find_first_not_of("0123456789") != std::string_view::npos)
        throw Error("an integer is malformed or too long");
    std::string number(1, '\0');
    for (const char digit : digits) {
        unsigned carry = digit - '0';
        for (char &byte : number) {
            carry += 10U * static_cast<unsigned char>(byte);
            byte = static_cast<char>(carry);
            carry >>= 8U;
        }
        if (number.back() != 0)
            number += '\0';
    }
    if (isNegative)
        negate(number);
    return number;
}

std::string decimalOf(std::string_view bigInteger)
{
    std::string number(bigInteger);
    const bool isNegative = !number.empty() && static_cast<unsigned char>(number.back()) >= 0x80;
    if (isNegative)
        negate(number);
    std::string digits;
    do {
        unsigned remainder = 0;
        for (std::size_t i = number.size(); i-- > 0;) {
            remainder = remainder << 8U | static_cast<unsigned char>(number[i]);
            number[i] = static_cast<char>(remainder / 10);
            remainder %= 10;
        }
        digits += static_cast<char>('0' + remainder);
    } while (number.find_first_not_of('\0') != std::string::npos);
    digits += isNegative ? "-" : "";
    std::ranges::reverse(digits);
    return digits;
}

} // namespace tensorgraft::pickle
