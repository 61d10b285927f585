#include "core/model/encodings/finders.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

bool fits(const Value &entry, const Search &search, const std::string &key, const Tensor &tensor)
{
    const Value *dtype = entry.find("dtype");
    return leafOf(key) == entry.at("bulk").asText() &&
           (!dtype || dtype->asText() == dtypeName(tensor.dtype())) &&
           std::ranges::all_of(entry.at("beside").asList(), [&](const Value &name) {
               return search.tensor(layerOf(key) + name.asText()) != nullptr;
           });
}

void add(Search &search, const std::string &key, const Value &entry)
{
    const std::string layer = layerOf(key);
    const std::string &name = entry.at("name").asText();
    Draft draft(search, layer + "weight", name);
    draft.take(entry.at("bulk").asText(), key);
    for (const Value &other : entry.at("beside").asList())
        draft.take(other.asText(), layer + other.asText());
    for (const Item *item : search.startingWith(layer)) {
        if (layerOf(item->key) == layer && leafOf(item->key) != "bias")
            draft.take(std::string(leafOf(item->key)), item->key);
    }
    draft.finishRefused(fmt::format("the layout of {} is read only by its own library", name));
}

} // namespace

void findUndecodable(Search &search)
{
    std::unordered_multimap<std::string_view, const Value *> byBulk;
    search.forEachNarrow([&](const std::string &key, const Tensor &tensor) {
        if (byBulk.empty()) {
            for (const Value &entry : known("undecodable").asList())
                byBulk.emplace(entry.at("bulk").asText(), &entry);
        }
        const auto [first, last] = byBulk.equal_range(leafOf(key));
        const auto found = std::find_if(
            first, last, [&](const auto &entry) { return fits(*entry.second, search, key, tensor); });
        if (found != last && tensor.rank() > 0)
            add(search, key, *found->second);
    });
}

} // namespace tensorgraft::encodings
