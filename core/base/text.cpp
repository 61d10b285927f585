#include "core/base/text.h"

#include <fmt/core.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace tensorgraft {
namespace {

/// Removes the digits that start `text`, and returns them without leading zeros.
std::string_view takeNumber(std::string_view &text)
{
    const std::size_t end = std::find_if_not(text.begin(), text.end(), isDigit) - text.begin();
    std::string_view digits = text.substr(0, end);
    text.remove_prefix(end);
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    return digits;
}

bool disturbsDisplay(char32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

std::size_t editDistance(std::string_view a, std::string_view b)
{
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 0; j < b.size(); ++j) {
            const std::size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
            diagonal = row[j + 1];
            row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
        }
    }
    return row.back();
}

} // namespace

bool naturalLess(std::string_view a, std::string_view b)
{
    std::string_view left = a;
    std::string_view right = b;
    while (!left.empty() && !right.empty()) {
        if (isDigit(left[0]) && isDigit(right[0])) {
            const std::string_view x = takeNumber(left);
            const std::string_view y = takeNumber(right);
            if (x != y)
                return x.size() != y.size() ? x.size() < y.size() : x < y;
        } else if (left[0] != right[0]) {
            return static_cast<unsigned char>(left[0]) < static_cast<unsigned char>(right[0]);
        } else {
            left.remove_prefix(1);
            right.remove_prefix(1);
        }
    }
    return left.empty() && right.empty() ? a < b : left.empty();
}

bool isUtf8(std::string_view text)
{
    return utf8::is_valid(text.begin(), text.end());
}

std::string printable(std::string_view text)
{
    const auto *at = std::ranges::find_if(text, [](unsigned char c) { return c < ' ' || c > '~'; });
    std::string result(text.begin(), at);
    while (at != text.end()) {
        const auto *const invalid = utf8::find_invalid(at, text.end());
        while (at != invalid) {
            const auto *const start = at;
            const std::uint32_t code = utf8::unchecked::next(at);
            if (!disturbsDisplay(code))
                result.append(start, at);
            else
                result += code < 0x80 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
        }
        if (at != text.end())
            result += fmt::format("\\x{:02x}", static_cast<unsigned char>(*at++));
    }
    return result;
}

std::optional<std::int64_t> parseInteger(std::string_view text)
{
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size())
        return std::nullopt;
    return value;
}

std::vector<std::string> splitText(std::string_view text, char separator)
{
    std::vector<std::string> parts;
    for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
        end = text.find(separator);
        parts.emplace_back(text.substr(0, end));
    }
    return parts;
}

std::string joinText(const std::vector<std::string> &parts, std::string_view separator)
{
    std::string result;
    for (const std::string &part : parts) {
        if (&part != &parts.front())
            result += separator;
        result += part;
    }
    return result;
}

std::string_view trimmed(std::string_view text)
{
    constexpr std::string_view space = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
    return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string lowerCase(std::string_view text)
{
    std::string result(text);
    for (char &c : result)
        c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return result;
}

std::string listSome(const std::vector<std::string> &items, std::size_t most)
{
    if (items.size() <= most)
        return joinText(items, ", ");
    const std::vector<std::string> shown(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(most));
    return fmt::format("{} and {} more", joinText(shown, ", "), items.size() - most);
}

std::string counted(std::int64_t count, std::string_view noun)
{
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string formatBytes(std::int64_t bytes)
{
    if (bytes < 1000)
        return counted(bytes, "byte");
    constexpr std::string_view prefixes = "kMGTPE";
    double amount = static_cast<double>(bytes) / 1000;
    std::size_t prefix = 0;
    for (; amount >= 999.95; ++prefix)
        amount /= 1000;
    return fmt::format("{:.1f} {}B", amount, prefixes[prefix]);
}

std::string nearestName(std::string_view typed, const std::vector<std::string> &valid)
{
    const std::string wanted = lowerCase(typed.substr(0, 256));
    std::string nearest;
    std::size_t fewest = std::string::npos;
    for (const std::string &name : valid) {
        const std::size_t distance = editDistance(wanted, lowerCase(name));
        if (distance < fewest) {
            fewest = distance;
            nearest = name;
        }
    }
    return nearest;
}

} // namespace tensorgraft
