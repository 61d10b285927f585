#include "core/model/adapters/module_patterns.h"

#include "core/base/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <regex>

namespace tensorgraft {
namespace {

/// The library recurses as it compiles.
constexpr std::size_t maxPatternLength = 1000;

std::regex compiled(const std::string &pattern)
{
    // Python has other meanings for these, which would pass unnoticed.
    const bool differs =
        std::ranges::any_of(std::initializer_list<std::string_view>{"\\A", "\\Z", "*+", "++", "?+"},
                            [&](std::string_view part) { return pattern.find(part) != std::string::npos; });
    try {
        // The polynomial matcher does not backtrack, so no pattern can take for ever.
        if (!differs && pattern.size() <= maxPatternLength)
            return std::regex(fmt::format("(.*\\.)?({})$", pattern), std::regex::ECMAScript |
                                                                         std::regex::nosubs |
                                                                         std::regex_constants::__polynomial);
    } catch (const std::regex_error &) { // NOLINT(bugprone-empty-catch): its text says no more
    }
    throw Error(
        fmt::format("the pattern {} is not understood; write it as plain names", describe(Value(pattern))));
}

/// Words that every match holds, which are far cheaper to look for. None for a pattern with choices.
std::vector<std::string> wordsIn(const std::string &pattern)
{
    if (pattern.find_first_of("?()[]{}|") != std::string::npos)
        return {};
    std::vector<std::string> words(1);
    for (std::size_t at = 0; at < pattern.size(); ++at) {
        const char c = pattern[at];
        const bool isWord = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
        // Other escapes may be longer than one character.
        if (c == '\\' && std::string_view(".dw").find(pattern[++at]) == std::string_view::npos)
            return {};
        if (isWord && pattern[at + 1] != '*')
            words.back() += c;
        else if (!words.back().empty())
            words.emplace_back();
    }
    return words;
}

} // namespace

struct ModulePatterns::Expression {
    std::regex regex;
    std::size_t position;
    std::vector<std::string> words;

    bool matches(const std::string &module) const
    {
        const auto isIn = [&](const std::string &word) { return module.find(word) != std::string::npos; };
        return std::ranges::all_of(words, isIn) && std::regex_match(module, regex);
    }
};

ModulePatterns::ModulePatterns(const Value::Map &patterns)
{
    for (const auto &[pattern, number] : patterns) {
        const std::size_t position = m_numbers.size();
        m_numbers.push_back(number.asNumber());
        const std::string name = pattern.substr(pattern.starts_with('^') ? 1 : 0);
        if (name.find_first_of("\\^$*+?()[]{}|") != std::string::npos) {
            m_expressions.push_back(
                std::make_shared<Expression>(Expression{compiled(pattern), position, wordsIn(pattern)}));
            continue;
        }
        std::string dots = pattern;
        std::ranges::replace_if(dots, [](char c) { return c != '.' && c != '^'; }, '_');
        m_namesByDots[dots].try_emplace(name, position);
    }
}

std::optional<double> ModulePatterns::find(const std::string &module) const
{
    std::size_t first = m_numbers.size();
    for (const auto &[group, names] : m_namesByDots) {
        const bool isWhole = group.starts_with('^');
        const std::string_view dots = std::string_view(group).substr(isWhole ? 1 : 0);
        const std::size_t start = module.size() - dots.size();
        if (dots.size() > module.size() || (start > 0 && (isWhole || module[start - 1] != '.')))
            continue;
        std::string end = module.substr(start);
        std::ranges::transform(end, dots, end.begin(), [](char c, char dot) { return dot == '.' ? dot : c; });
        if (const auto found = names.find(end); found != names.end())
            first = std::min(first, found->second);
    }
    for (const auto &expression : m_expressions) {
        if (expression->position < first && expression->matches(module))
            first = expression->position;
    }
    return first < m_numbers.size() ? std::optional(m_numbers[first]) : std::nullopt;
}

} // namespace tensorgraft
