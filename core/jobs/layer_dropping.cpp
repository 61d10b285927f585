#include "core/jobs/layer_dropping.h"

#include "core/base/text.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

using config::LayerList;
using Lists = std::vector<const LayerList *>;

std::string nameOf(const LayerList &list)
{
    return list.start.substr(0, list.start.size() - 1);
}

std::string described(const Lists &lists)
{
    std::vector<std::string> names;
    for (const LayerList *list : lists)
        names.push_back(fmt::format("{} ({})", nameOf(*list), counted(list->count, "layer")));
    return listSome(names, 8);
}

/// Whether the name is some whole segments of the list's.
bool isPartOf(std::string name, const LayerList &list)
{
    std::string whole = '.' + list.start;
    std::ranges::replace(whole, '/', '.');
    std::ranges::replace(name, '/', '.');
    return whole.find('.' + name + (name.ends_with('.') ? "" : ".")) != std::string::npos;
}

const LayerList &listNamed(const std::string &name, const std::vector<LayerList> &all)
{
    Lists every;
    Lists fitting;
    for (const LayerList &list : all) {
        if (!name.empty() && nameOf(list) == name)
            return list;
        every.push_back(&list);
        if (name.empty() || isPartOf(name, list))
            fitting.push_back(&list);
    }
    if (std::ranges::any_of(fitting, &LayerList::isUsual))
        std::erase_if(fitting, [](const LayerList *list) { return !list->isUsual; });
    if (all.empty())
        throw Error("the source has no layers that are numbered from 0");
    if (fitting.empty())
        throw Error(fmt::format("no list of layers is named '{}'; there are {}", name, described(every)));
    if (fitting.size() > 1)
        throw Error(fmt::format("there are several lists of layers: {}; name one, as in {}=0:1",
                                described(fitting), nameOf(*fitting[0])));
    return *fitting[0];
}

/// Marks a layer, or a range of them as Python has it.
void mark(const std::string &range, const LayerList &list, std::vector<bool> &isDropped)
{
    const std::vector<std::string> ends = splitText(range, ':');
    const auto bound = [&](const std::string &text, std::int64_t open) {
        const std::optional<std::int64_t> number =
            trimmed(text).empty() && ends.size() == 2 ? open : parseInteger(trimmed(text));
        if (!number || ends.size() > 2)
            throw Error(fmt::format(
                "'{}' is neither a layer's number nor a range such as 22:26, which is 22 to 25", range));
        if (*number < 0 && list.isPartial)
            throw Error(
                fmt::format("{} counts from the end, but the adapter does not tell how many layers {} "
                            "has; count from 0",
                            range, nameOf(list)));
        return *number < 0 ? *number + list.count : std::min(*number, list.count + 1);
    };
    const std::int64_t first = bound(ends[0], 0);
    std::int64_t end = ends.size() == 2 ? bound(ends[1], list.count) : first + 1;
    // The base model may have layers after the adapter's last.
    if (list.isPartial && first >= list.count && end >= list.count)
        return;
    if (list.isPartial)
        end = std::min(end, list.count);
    if (first < 0 || first >= list.count || end > list.count)
        throw Error(
            fmt::format("{} lies outside {}, whose layers are 0 to {}", range, nameOf(list), list.count - 1));
    if (end <= first)
        throw Error(fmt::format("{} holds no layer; a range ends before its second number", range));
    std::fill(isDropped.begin() + first, isDropped.begin() + end, true);
}

void addRules(const LayerList &list, const std::vector<bool> &isDropped, const std::string &prefix,
              std::vector<Rule> &rules)
{
    const std::string start = escapePlaceholders(prefix + list.start);
    const std::string rest = list.start.ends_with('/') ? "/<k" : ".<k";
    const std::int64_t gone = std::ranges::count(isDropped, true);
    if (gone == list.count)
        throw Error(fmt::format("that is every layer of {}", nameOf(list)));
    for (const std::string &end : isDropped[0] ? list.onlyInFirst : std::vector<std::string>())
        rules.push_back({.from = {start + '0' + escapePlaceholders(end)},
                         .comment = "Only the first layer has it, so it stays there."});
    std::int64_t shift = 0;
    for (std::int64_t first = 0, end = 0; first < list.count; first = end) {
        while (end < list.count && isDropped[end] == isDropped[first])
            ++end;
        Rule rule{.kind = isDropped[first] ? Rule::Kind::Drop : Rule::Kind::Move,
                  .from = {start + "<i:int>" + rest + "...>"}};
        rule.when = end == list.count && !isDropped[first] ? fmt::format("i >= {}", first)
                    : end == first + 1                     ? fmt::format("i == {}", first)
                                                           : fmt::format("i >= {} and i < {}", first, end);
        rule.optional = list.isPartial;
        if (isDropped[first])
            shift += end - first;
        else
            rule.to = {fmt::format("{}<i - {}>{}>", start, shift, rest)};
        if (shift > 0)
            rules.push_back(std::move(rule));
    }
}

} // namespace

std::vector<Rule> rulesToDropLayers(const std::string &text, const std::vector<LayerList> &lists,
                                    const std::string &prefix)
{
    // By position in `lists`. A name holds for the ranges after it too.
    std::map<std::ptrdiff_t, std::vector<bool>> dropped;
    std::string name;
    for (const std::string &item : splitText(text, ',')) {
        const std::size_t equals = item.rfind('=');
        if (equals != std::string::npos)
            name = trimmed(item.substr(0, equals));
        const LayerList &list = listNamed(name, lists);
        mark(std::string(trimmed(item.substr(equals + 1))), list,
             dropped.try_emplace(&list - lists.data(), list.count, false).first->second);
    }
    std::vector<Rule> rules;
    for (const auto &[at, isDropped] : dropped)
        addRules(lists[at], isDropped, prefix, rules);
    return rules;
}

} // namespace tensorgraft::jobs
