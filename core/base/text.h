#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft {

constexpr bool isDigit(char c)
{
    return c >= '0' && c <= '9';
}

/// Orders runs of digits by their value, so that 2 comes before 10.
bool naturalLess(std::string_view a, std::string_view b);

/// Text that is safe in a terminal or a label: control characters, direction overrides and
/// invalid UTF-8 become escapes.
std::string printable(std::string_view text);

bool isUtf8(std::string_view text);

/// The whole text as a decimal integer.
std::optional<std::int64_t> parseInteger(std::string_view text);

std::vector<std::string> splitText(std::string_view text, char separator);
std::string joinText(const std::vector<std::string> &parts, std::string_view separator);
std::string_view trimmed(std::string_view text);
std::string lowerCase(std::string_view text);

/// "a, b, c and 7 more".
std::string listSome(const std::vector<std::string> &items, std::size_t most = 3);
/// "1 tensor", "2 tensors".
std::string counted(std::int64_t count, std::string_view noun);
/// "346.3 MB", in powers of 1000.
std::string formatBytes(std::int64_t bytes);

/// The valid name that is fewest edits away; empty when there are none.
std::string nearestName(std::string_view typed, const std::vector<std::string> &valid);

} // namespace tensorgraft
