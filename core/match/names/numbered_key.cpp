#include "core/match/names/numbered_key.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft::matching {
namespace {

constexpr std::size_t maxDigits = 9;

} // namespace

NumberedKey::NumberedKey(std::string_view key)
{
    skeleton.reserve(key.size());
    for (std::size_t at = 0; at < key.size();) {
        if (!isDigit(key[at])) {
            exact = exact && key[at] != mark;
            skeleton += key[at] == mark ? '?' : key[at];
            ++at;
            continue;
        }
        std::size_t end = at;
        while (end < key.size() && isDigit(key[end]))
            ++end;
        const std::string_view digits = key.substr(at, end - at);
        const bool startsWord = end < key.size() && key[end] >= 'a' && key[end] <= 'z';
        const bool endsSize = at >= 2 && key[at - 1] == 'x' && isDigit(key[at - 2]);
        if (startsWord || endsSize || digits.size() > maxDigits) {
            skeleton += digits;
        } else {
            std::int64_t number = 0;
            for (const char digit : digits)
                number = number * 10 + (digit - '0');
            numbers.push_back(number);
            skeleton += mark;
            exact = exact && (digits.size() == 1 || digits.front() != '0');
        }
        at = end;
    }
}

std::string NumberedKey::blanked(std::size_t blanks) const
{
    std::string text;
    text.reserve(skeleton.size() + 4);
    std::size_t next = 0;
    for (const char c : skeleton) {
        if (c != mark)
            text += c;
        else if (next++ < blanks)
            text += '#';
        else
            text += std::to_string(numbers[next - 1]);
    }
    return text;
}

std::string_view NumberedKey::through(std::size_t number) const
{
    std::size_t end = 0;
    for (std::size_t passed = 0; passed <= number; ++passed)
        end = skeleton.find(mark, end) + 1;
    return std::string_view(skeleton).substr(0, end);
}

int differingNumber(std::string_view a, std::string_view b)
{
    const Numbers first = NumberedKey(a).numbers;
    const auto at = std::ranges::mismatch(first, NumberedKey(b).numbers).in1;
    return at == first.end() ? -1 : static_cast<int>(at - first.begin());
}

std::string_view lastSegment(std::string_view key)
{
    std::size_t start = key.size();
    while (start > 0 && !isSeparator(key[start - 1]))
        --start;
    return key.substr(start);
}

std::string_view parentOf(std::string_view key)
{
    const std::size_t start = key.size() - lastSegment(key).size();
    return key.substr(0, start == 0 ? 0 : start - 1);
}

std::string_view groupOf(std::string_view list)
{
    if (lastSegment(list).size() == 1)
        list = parentOf(list);
    return list.substr(0, list.size() - lastSegment(list).size());
}

std::vector<std::string_view> segmentsOf(std::string_view key)
{
    std::vector<std::string_view> segments;
    std::size_t start = 0;
    for (std::size_t at = 0; at <= key.size(); ++at) {
        if (at == key.size() || isSeparator(key[at])) {
            segments.push_back(key.substr(start, at - start));
            start = at + 1;
        }
    }
    return segments;
}

} // namespace tensorgraft::matching
