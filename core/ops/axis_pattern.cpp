#include "core/ops/axis_pattern.h"

#include "core/base/checked.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace tensorgraft {
namespace {

/// On its own, it stands for any number of a tensor's axes.
constexpr std::string_view ellipsis = "...";
/// In parentheses, those axes are merged into one.
constexpr std::string_view mergedEllipsis = "(...)";

bool isNameCharacter(unsigned char character)
{
    return std::isalnum(character) != 0 || character == '_' || character >= 0x80;
}

std::string_view nextWord(std::string_view text)
{
    if (text.starts_with(ellipsis))
        return ellipsis;
    const std::size_t length = std::ranges::find_if_not(text, isNameCharacter) - text.begin();
    const std::string_view word = text.substr(0, std::max<std::size_t>(length, 1));
    if (length == 0 || (word != "1" && std::isdigit(static_cast<unsigned char>(word[0])) != 0))
        throw Error(fmt::format("'{}' in the pattern is not the name of an axis", word));
    return word;
}

AxisGroups parseSide(std::string_view text)
{
    AxisGroups groups;
    bool isOpen = false;
    for (text = trimmed(text); !text.empty(); text = trimmed(text)) {
        if (text[0] == '(' || text[0] == ')') {
            if (isOpen == (text[0] == '('))
                throw Error("the pattern's parentheses are nested or do not pair up");
            isOpen = !isOpen;
            if (isOpen)
                groups.emplace_back();
            text.remove_prefix(1);
            continue;
        }
        const std::string_view word = nextWord(text);
        if (!isOpen)
            groups.emplace_back();
        if (word != "1")
            groups.back().emplace_back(isOpen && word == ellipsis ? mergedEllipsis : word);
        text.remove_prefix(word.size());
    }
    if (isOpen)
        throw Error("the pattern has a parenthesis that is not closed");
    return groups;
}

std::vector<std::string> sortedNames(const AxisGroups &side)
{
    std::vector<std::string> names = axesOf(side);
    std::ranges::replace(names, mergedEllipsis, ellipsis);
    std::ranges::sort(names);
    if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
        throw Error(fmt::format("'{}' stands twice on one side of the pattern", *twice));
    return names;
}

AxisGroups expanded(const AxisGroups &side, const AxisGroup &unnamed)
{
    AxisGroups groups;
    for (AxisGroup group : side) {
        if (group.size() == 1 && group[0] == ellipsis) {
            for (const std::string &name : unnamed)
                groups.push_back({name});
            continue;
        }
        if (const auto place = std::ranges::find(group, mergedEllipsis); place != group.end())
            group.insert(group.erase(place), unnamed.begin(), unnamed.end());
        groups.push_back(std::move(group));
    }
    return groups;
}

AxisGroup unknownIn(AxisGroup group, const AxisSizes &known)
{
    std::erase_if(group, [&](const std::string &name) { return known.contains(name); });
    return group;
}

} // namespace

AxisPattern parseAxisPattern(std::string_view text)
{
    const std::size_t arrow = text.find("->");
    if (arrow == std::string_view::npos)
        throw Error("the pattern has no '->'");
    AxisPattern pattern{parseSide(text.substr(0, arrow)), parseSide(text.substr(arrow + 2))};
    std::vector<std::string> lonely;
    std::ranges::set_symmetric_difference(sortedNames(pattern.left), sortedNames(pattern.right),
                                          std::back_inserter(lonely));
    if (!lonely.empty())
        throw Error(fmt::format("'{}' stands on only one side of the pattern", lonely.front()));
    if (std::ranges::count(axesOf(pattern.left), mergedEllipsis) > 0)
        throw Error("'...' cannot stand in parentheses before the '->'");
    return pattern;
}

AxisPattern withoutEllipsis(const AxisPattern &pattern, const AxisGroups &side, std::size_t rank)
{
    AxisGroup unnamed;
    for (std::size_t axes = side.size(); axes <= rank; ++axes)
        unnamed.push_back(fmt::format("{}{}", ellipsis, unnamed.size()));
    return {expanded(pattern.left, unnamed), expanded(pattern.right, unnamed)};
}

std::vector<std::string> axesOf(const AxisGroups &side)
{
    std::vector<std::string> names;
    for (const AxisGroup &group : side)
        names.insert(names.end(), group.begin(), group.end());
    return names;
}

bool settlesSizes(const AxisGroups &side, const AxisSizes &known)
{
    return std::ranges::all_of(side, [&](const AxisGroup &group) {
        return unknownIn(group, known).size() <= 1 && std::ranges::count(group, mergedEllipsis) == 0;
    });
}

void solveSizes(const AxisGroups &side, const Shape &shape, AxisSizes &sizes)
{
    if (side.size() != shape.size())
        throw Error(
            fmt::format("the pattern is for rank {}, but the shape is {}", side.size(), formatShape(shape)));
    for (std::size_t axis = 0; axis < side.size(); ++axis) {
        const AxisGroup unknown = unknownIn(side[axis], sizes);
        if (unknown.size() > 1)
            throw Error(fmt::format("all but one of the sizes {} must be given", joinText(unknown, ", ")));
        std::int64_t known = 1;
        for (const std::string &name : side[axis])
            known = checkedMultiply(known, sizes.contains(name) ? sizes[name] : 1);
        if (unknown.empty() ? known != shape[axis] : known == 0 || shape[axis] % known != 0) {
            throw Error(fmt::format("axis {} of {} is not {}{}, as ({}) requires", axis, formatShape(shape),
                                    unknown.empty() ? "" : "a multiple of ", known,
                                    joinText(side[axis], " ")));
        }
        if (!unknown.empty())
            sizes[unknown[0]] = shape[axis] / known;
    }
}

} // namespace tensorgraft
