#include "core/match/structure/layer_grid.h"

#include "core/base/text.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace tensorgraft::matching {
namespace {

/// The end of the segment at `at` if that is a number as programs write it, or else `at`.
std::size_t numberEnd(std::string_view key, std::size_t at)
{
    std::size_t end = at;
    while (end < key.size() && isDigit(key[end]))
        ++end;
    const bool isPlain = end - at == 1 || (end > at && end - at < 10 && key[at] != '0');
    return isPlain && (end == key.size() || isSeparator(key[end])) ? end : at;
}

std::vector<std::string_view> numberSegments(std::string_view key)
{
    std::vector<std::string_view> segments;
    for (std::size_t at = 0; at < key.size(); ++at) {
        if ((at == 0 || isSeparator(key[at - 1])) && numberEnd(key, at) > at)
            segments.push_back(key.substr(at, numberEnd(key, at) - at));
    }
    return segments;
}

} // namespace

std::size_t layersIn(const LayerGrid::Choice &choice, std::size_t depth)
{
    std::size_t count = 1;
    for (std::size_t at = 0; at < std::min(depth, choice.size()); ++at)
        count *= choice[at].size();
    return count;
}

Numbers LayerGrid::numbersIn(std::string_view key)
{
    Numbers numbers;
    for (const std::string_view segment : numberSegments(key))
        numbers.push_back(parseInteger(segment).value_or(0));
    return numbers;
}

std::size_t LayerGrid::nameLength(std::string_view key) const
{
    std::size_t at = 0;
    for (const std::string_view text : m_texts) {
        if (!key.substr(at).starts_with(text))
            return 0;
        const std::size_t start = at + text.size();
        if (at = numberEnd(key, start); at == start)
            return 0;
    }
    return at;
}

std::optional<LayerGrid> LayerGrid::around(const Rooted &rooted, std::string_view key, std::size_t depth)
{
    LayerGrid grid(rooted);
    const char *start = key.data();
    const std::vector<std::string_view> segments = numberSegments(key);
    for (const std::string_view number : std::span(segments).first(depth)) {
        grid.m_texts.emplace_back(start, number.data());
        start = number.data() + number.size();
    }

    std::unordered_map<std::string_view, int> positions;
    // The first tensor of each name within a layer, and how many layers have it.
    std::unordered_map<std::string_view, std::pair<const Tensor *, std::size_t>> members;
    std::string_view last;
    int layer = -1;
    for (const Item *item : rooted.items()) {
        const std::string_view own = rooted.keyOf(*item);
        const std::string_view name = own.substr(0, grid.nameLength(own));
        if (name.empty()) {
            grid.m_layerOfItem.push_back(-1);
            continue;
        }
        if (!item->isTensor())
            return std::nullopt;
        if (std::exchange(last, name) != name) {
            layer = positions.try_emplace(name, positions.size()).first->second;
            if (layer == std::ssize(grid.m_layers))
                grid.m_layers.push_back(numbersIn(name));
        }
        grid.m_layerOfItem.push_back(layer);
        const Tensor &tensor = *item->tensor();
        auto &[first, count] = members.try_emplace(own.substr(name.size()), &tensor, 0).first->second;
        if (first->dtype() != tensor.dtype() || first->shape() != tensor.shape())
            return std::nullopt;
        ++count;
    }
    double combinations = 1;
    for (std::size_t at = 0; at < depth; ++at) {
        std::set<std::int64_t> values;
        for (const Numbers &numbers : grid.m_layers)
            values.insert(numbers[at]);
        grid.m_values.emplace_back(values.begin(), values.end());
        combinations *= static_cast<double>(values.size());
    }
    const auto isInAll = [&](const auto &member) { return member.second.second == grid.m_layers.size(); };
    if (combinations != static_cast<double>(grid.m_layers.size()) || !std::ranges::all_of(members, isInAll))
        return std::nullopt;
    return grid;
}

Items LayerGrid::sample(const Choice &choice) const
{
    const auto isChosen = [&](const Numbers &numbers) {
        return std::ranges::equal(choice, numbers, [](const Numbers &values, std::int64_t number) {
            return std::ranges::count(values, number) > 0;
        });
    };
    std::vector<bool> chosen(m_layers.size());
    std::transform(m_layers.begin(), m_layers.end(), chosen.begin(), isChosen);
    Items items;
    for (std::size_t at = 0; at < m_layerOfItem.size(); ++at) {
        if (m_layerOfItem[at] < 0 || chosen[m_layerOfItem[at]])
            items.push_back(m_rooted->items()[at]);
    }
    return items;
}

std::vector<std::string> LayerGrid::inEveryLayer(const std::vector<std::string> &keys,
                                                 const Choice &choice) const
{
    std::map<std::string_view, std::size_t> members;
    for (const std::string_view key : keys) {
        if (nameLength(key) == 0)
            return {};
        ++members[key.substr(nameLength(key))];
    }
    if (members.size() * layersIn(choice, choice.size()) != keys.size())
        return {};
    std::vector<std::string> all;
    all.reserve(members.size() * m_layers.size());
    for (const Item *item : m_rooted->items()) {
        const std::string_view key = m_rooted->keyOf(*item);
        if (const std::size_t length = nameLength(key); length > 0 && members.contains(key.substr(length)))
            all.emplace_back(key);
    }
    return all;
}

} // namespace tensorgraft::matching
