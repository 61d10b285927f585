#include "core/edit/key_shift.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/pattern.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tensorgraft {
namespace {

constexpr std::array<std::string_view, 8> sourceFunctions = {"shape", "rank", "dtype",         "has_source",
                                                             "count", "keys", "keys_in_order", "value"};
constexpr std::array<std::string_view, 6> targetFunctions = {
    "target_shape", "has_target", "count_target", "target_keys", "target_keys_in_order", "target_value"};
constexpr std::array<std::string_view, 5> tensorNames = {"source", "sources", "target", "targets", "input"};

bool isQuote(char c)
{
    return c == '\'' || c == '"';
}

std::size_t endOfName(std::string_view text, std::size_t at)
{
    while (at < text.size() && (isDigit(text[at]) || isIdentifier(text.substr(at, 1))))
        ++at;
    return at;
}

/// Past the closing quote.
std::size_t endOfString(std::string_view text, std::size_t open)
{
    std::size_t at = open + 1;
    while (at < text.size() && text[at] != text[open])
        at += text[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text.size());
}

/// The first of `stops` that is in no string and no further brackets.
std::size_t findOutside(std::string_view text, std::size_t at, std::string_view stops)
{
    for (int depth = 0; at < text.size(); at = isQuote(text[at]) ? endOfString(text, at) : at + 1) {
        if (depth == 0 && stops.find(text[at]) != std::string_view::npos)
            break;
        depth += text[at] == '(' || text[at] == '[' || text[at] == '{' ? 1 : 0;
        depth -= text[at] == ')' || text[at] == ']' || text[at] == '}' ? 1 : 0;
    }
    return at;
}

/// An expression that gives a key with `lost` cut off and `gained` put in front.
std::string computed(std::string_view key, const std::string &gained, const std::string &lost)
{
    return gained.empty() ? fmt::format("{}[{}:]", key, lost.size())
                          : fmt::format("({} + {})", toJson(gained), key);
}

} // namespace

KeyShift::File KeyShift::between(std::string_view before, std::string_view after)
{
    if (before.starts_with(after))
        return {.gained = std::string(before.substr(after.size()))};
    return {.lost = std::string(after.starts_with(before) ? after.substr(before.size()) : "")};
}

bool KeyShift::changesKeys() const
{
    return std::ranges::any_of(m_files, [](const File &file) { return file.gained != file.lost; });
}

KeyShift::File KeyShift::fileOf(std::string_view key) const
{
    const File *found = nullptr;
    for (const File &file : m_files) {
        if (key.starts_with(file.name) && (!found || file.name.size() > found->name.size()))
            found = &file;
    }
    return found ? *found : File();
}

std::optional<std::string> KeyShift::key(std::string_view old) const
{
    const File file = fileOf(old);
    old.remove_prefix(file.name.size());
    if (!old.starts_with(file.lost))
        return std::nullopt;
    return file.name + file.gained + std::string(old.substr(file.lost.size()));
}

std::optional<std::string> KeyShift::pattern(std::string_view old) const
{
    const File file = fileOf(old);
    const std::string lost = escapePlaceholders(file.lost);
    old.remove_prefix(file.name.size());
    if (old.starts_with(lost))
        return file.name + escapePlaceholders(file.gained) + std::string(old.substr(lost.size()));
    // A capture at the start may have taken the prefix, and now takes less.
    return old.starts_with('<') ? std::optional(file.name + std::string(old)) : std::nullopt;
}

std::string KeyShift::argument(std::string_view old, Reach reach) const
{
    const std::size_t open = old.starts_with('f') ? 1 : 0;
    if (old.size() > open && isQuote(old[open])) {
        if (const auto moved = key(old.substr(open + 1)))
            return std::string(old.substr(0, open + 1)) + *moved;
        return std::string(old);
    }
    const File file = fileOf("");
    const bool isTensor =
        std::ranges::count(tensorNames, old.substr(0, endOfName(old, 0))) > 0 && old.find(".key") == old.npos;
    return reach == Reach::Literals || isTensor || file.gained == file.lost
               ? std::string(old)
               : computed(fmt::format("str({})", old), file.gained, file.lost);
}

std::string KeyShift::expression(std::string_view old, bool isTarget, Reach reach) const
{
    const File file = fileOf("");
    const bool givesOldKeys = reach == Reach::All && file.gained != file.lost;
    const std::string_view tensor = isTarget ? "target" : "source";
    std::string result;
    for (std::size_t at = 0, end = 0; at < old.size(); at = end) {
        end = isQuote(old[at]) ? endOfString(old, at) : std::max(endOfName(old, at), at + 1);
        const std::string_view word = old.substr(at, end - at);
        const bool isMember = at > 0 && old[at - 1] == '.';
        const bool takesKey = isTarget ? std::ranges::count(targetFunctions, word) > 0
                                       : std::ranges::count(sourceFunctions, word) > 0;
        if (takesKey && !isMember && old.substr(end).starts_with('(')) {
            const std::size_t first = end + 1;
            const std::size_t comma = findOutside(old, first, ",)");
            end = std::min(findOutside(old, comma, ")") + 1, old.size());
            std::string given = expression(trimmed(old.substr(first, comma - first)), isTarget, reach);
            // A plain value is also looked for from the top of the file.
            const bool isFromTop =
                word.ends_with("value") && (reach == Reach::Literals || given.find('/') == 1);
            const std::string call = fmt::format("{}({}{}", word, isFromTop ? given : argument(given, reach),
                                                 expression(old.substr(comma, end - comma), isTarget, reach));
            result += givesOldKeys && word.find("keys") != word.npos
                          ? fmt::format("[{} for key in {}]", computed("key", file.lost, file.gained), call)
                          : call;
            continue;
        }
        if (givesOldKeys && !isMember && word.starts_with(tensor) &&
            std::ranges::count(tensorNames, word) > 0) {
            const std::size_t member =
                old.substr(end).starts_with('[') ? findOutside(old, end + 1, "]") + 1 : end;
            if (member < old.size() && old.substr(member, endOfName(old, member + 1) - member) == ".key") {
                end = member + 4;
                result += computed(old.substr(at, end - at), file.lost, file.gained);
                continue;
            }
        }
        result += word;
    }
    return result;
}

} // namespace tensorgraft
