#include "core/run/key_patterns.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/pattern.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

Pattern keyPattern(const std::string &text)
{
    Pattern pattern = Pattern::parse(text);
    if (std::ranges::any_of(pattern.parts, [](const auto &part) { return part.expression.has_value(); }))
        throw Error(fmt::format("'{}' has an expression, and only captures can be used here", text));
    return pattern;
}

} // namespace

void checkKeyPatterns(const std::vector<std::string> &patterns)
{
    for (const std::string &text : patterns)
        keyPattern(text);
}

std::vector<bool> slotsMatching(const std::vector<compute::Slot> &slots,
                                const std::vector<std::string> &patterns, std::string_view what)
{
    std::vector<bool> matches(slots.size());
    for (const std::string &text : patterns) {
        const Pattern pattern = keyPattern(text);
        std::vector<std::string> others;
        for (const compute::Slot &slot : slots) {
            if (pattern.match(slot.name))
                matches[slot.owner] = true;
            else
                others.push_back(slot.name);
        }
        if (others.size() == slots.size()) {
            throw Error(fmt::format("{} '{}' matches no tensor{}", what, text,
                                    slots.empty() ? ""
                                                  : fmt::format("; the nearest is '{}', and <rest...> stands "
                                                                "for the rest of a key",
                                                                nearestName(text, others))));
        }
    }
    for (std::size_t i = 0; i < slots.size(); ++i)
        matches[i] = matches[slots[i].owner];
    return matches;
}

} // namespace tensorgraft
