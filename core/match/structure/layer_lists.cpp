#include "core/match/structure/layer_lists.h"

namespace tensorgraft::matching {
namespace {

/// Deeper nesting than this is not numbering.
constexpr std::size_t mostNumbers = 6;

} // namespace

std::string_view LayerList::path() const
{
    const std::string_view text = prefix.substr(0, prefix.size() - 1);
    return text.substr(text.rfind(NumberedKey::mark) + 1);
}

Words LayerList::label() const
{
    const std::string_view text = path();
    return vocabulary().wordsOfSegment(lastSegment(lastSegment(text).empty() ? parentOf(text) : text));
}

std::size_t LayerList::rankOf(const Layer &layer) const
{
    return std::ranges::lower_bound(indices, layer.numbered.numbers[number]) - indices.begin();
}

std::vector<LayerList> listsOf(const LayerTree &tree, const Context &context)
{
    std::vector<LayerList> lists;
    std::unordered_map<std::string_view, std::size_t> positions;
    for (const Layer *layer : tree.layers()) {
        context.throwIfStopped();
        const Numbers &numbers = layer->numbered.numbers;
        for (std::size_t n = 0; n < std::min(numbers.size(), mostNumbers); ++n) {
            const auto [at, isNew] = positions.try_emplace(layer->numbered.through(n), lists.size());
            if (isNew)
                lists.push_back({at->first, n});
            LayerList &list = lists[at->second];
            list.layers.push_back(layer);
            if (list.indices.empty() || list.indices.back() != numbers[n])
                list.indices.push_back(numbers[n]);
            list.height = std::max(list.height, numbers.size() - n - 1);
            list.elements += static_cast<std::uint64_t>(elementsOf(*layer));
        }
    }
    for (LayerList &list : lists) {
        context.throwIfStopped();
        std::ranges::sort(list.indices);
        list.indices.erase(std::ranges::unique(list.indices).begin(), list.indices.end());
        if (list.number == 0)
            continue;
        const LayerList &outer = lists[positions.at(list.layers.front()->numbered.through(list.number - 1))];
        list.level = outer.level + (outer.indices.size() > 1 ? 1 : 0);
    }
    std::erase_if(lists, [](const LayerList &list) { return list.indices.size() < 2; });
    return lists;
}

} // namespace tensorgraft::matching
