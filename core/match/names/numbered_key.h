#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft::matching {

using Numbers = std::vector<std::int64_t>;

/// A key taken apart into its numbers and the text around them.
struct NumberedKey {
    static constexpr char mark = '\x01';

    NumberedKey() = default;
    /// Digits within a word, as in `conv2d` and `1x1`, are text.
    explicit NumberedKey(std::string_view key);

    /// The key with `mark` in place of each number.
    std::string skeleton;
    Numbers numbers;
    /// False when the two do not spell the key again, as for a number with leading zeros.
    bool exact = true;

    /// The key with `#` for its first `blanks` numbers.
    std::string blanked(std::size_t blanks) const;
    /// The skeleton up to and with the mark of that number.
    std::string_view through(std::size_t number) const;
};

/// Which number tells two keys of one skeleton apart, or -1.
int differingNumber(std::string_view a, std::string_view b);

inline bool isSeparator(char c)
{
    return c == '.' || c == '/';
}

/// Without the last segment and its separator.
std::string_view parentOf(std::string_view key);
std::string_view lastSegment(std::string_view key);
/// For a skeleton that ends in a list's number: the text before the segment that names the list.
std::string_view groupOf(std::string_view list);
std::vector<std::string_view> segmentsOf(std::string_view key);

} // namespace tensorgraft::matching
