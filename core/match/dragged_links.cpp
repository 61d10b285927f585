#include "core/match/dragged_links.h"

#include "core/match/assign/find_links.h"
#include "core/match/shapes/pairing_links.h"
#include "core/match/shapes/recurrent/cell_links.h"
#include "core/match/shapes/resizing.h"

#include <numeric>

namespace tensorgraft::matching {
namespace {

/// A dragged key or group, and those that are named like it but for their numbers.
struct Handle {
    NumberedKey name;
    bool isGroup = false;
    /// By the numbers of the namesake.
    std::map<Numbers, std::vector<Entry>> namesakes;
};

/// The part of `key` that is named like `name`, or empty.
std::string_view namesakeIn(std::string_view key, std::string_view name, const std::string &skeleton)
{
    std::size_t at = 0;
    for (const char c : skeleton) {
        const std::size_t end =
            c == NumberedKey::mark ? std::min(key.find_first_not_of("0123456789", at), key.size()) : at + 1;
        if (at == key.size() || end == at || (c != NumberedKey::mark && key[at] != c))
            return key == name ? key : "";
        at = end;
    }
    return at == key.size() || isSeparator(key[at]) ? key.substr(0, at) : "";
}

/// Below a group, each entry's alias is its key from there on.
Handle handleOf(const Rooted &rooted, const Items &items, const std::string &name)
{
    Handle handle{NumberedKey(name), rooted.findTensor(name) == nullptr};
    for (const Item *item : items) {
        const std::string_view key = rooted.keyOf(*item);
        const std::string_view namesake = namesakeIn(key, name, handle.name.skeleton);
        if (item->isTensor() && (!namesake.empty() || name.empty()) && (namesake != key) == handle.isGroup)
            handle.namesakes[NumberedKey(namesake).numbers].push_back(
                {key, item->tensor(), std::string(key.substr(namesake.size()))});
    }
    return handle;
}

/// The tensors that a layer tree needs in order to know a handle's layers, their blocks and their layouts.
std::vector<Entry> surroundingsOf(const Rooted &rooted, const Items &items,
                                  const std::vector<std::string> &names)
{
    constexpr std::size_t mostNeighbours = 200;
    std::vector<std::pair<std::string_view, std::string>> layers;
    for (const std::string &name : names) {
        const std::string_view layer =
            rooted.findTensor(name) && !parentOf(name).empty() ? parentOf(name) : name;
        layers.emplace_back(layer, NumberedKey(layer).skeleton);
    }
    const std::string_view first = layers.front().first;
    const std::size_t lastDigit = parentOf(first).find_last_of("0123456789");
    const std::string_view block = lastDigit == first.npos ? "" : first.substr(0, lastDigit + 1);
    std::vector<Entry> entries;
    std::size_t neighbours = 0;
    for (const Item *item : items) {
        const std::string_view key = rooted.keyOf(*item);
        const auto holds = [&](const auto &layer) {
            return !namesakeIn(key, layer.first, layer.second).empty();
        };
        if (item->isTensor() && (std::ranges::any_of(layers, holds) ||
                                 (key.starts_with(block) && neighbours++ < mostNeighbours) ||
                                 (item->tensor()->rank() > 1 && key.find_first_of("0123456789") == key.npos)))
            entries.push_back({key, item->tensor()});
    }
    return entries;
}

using Handles = std::array<std::vector<Handle>, 2>;
/// For each handle of one side, the numbers of its namesake in some layer.
using Repeat = std::vector<Numbers>;
/// The layers of both sides that a link is carried to.
using Way = std::array<std::vector<Repeat>, 2>;

/// The layers of one side that differ from the dragged one only in their first `free` numbers.
std::vector<Repeat> repeatsOf(const std::vector<Handle> &handles, std::size_t free)
{
    std::vector<Repeat> repeats;
    const Numbers &dragged = handles.front().name.numbers;
    for (const auto &namesake : handles.front().namesakes) {
        Repeat repeat;
        for (const Handle &handle : handles) {
            Numbers numbers = handle.name.numbers;
            // What tells the dragged siblings apart is no layer number.
            if (numbers.size() < free ||
                !std::equal(dragged.begin(), dragged.begin() + static_cast<std::ptrdiff_t>(free),
                            numbers.begin()))
                break;
            std::copy_n(namesake.first.begin(), free, numbers.begin());
            if (handle.namesakes.contains(numbers))
                repeat.push_back(numbers);
        }
        if (repeat.size() == handles.size() && repeat.front() == namesake.first)
            repeats.push_back(repeat);
    }
    return repeats;
}

/// Repeats of one side, as the whole model has them.
struct Tally {
    /// How many each stands for.
    std::vector<std::size_t> copies;
    /// The position of the dragged one.
    std::size_t rank = 0;

    Tally(const std::vector<Repeat> &repeats, const Handle &handle, Side side, const LayerSample *sample)
    {
        for (const Repeat &repeat : repeats) {
            rank = repeat.front() == handle.name.numbers ? copies.size() : rank;
            const Entry &entry = handle.namesakes.at(repeat.front()).front();
            const std::string_view layer = entry.key.substr(0, entry.key.size() - entry.alias.size());
            copies.push_back(sample ? sample->copiesOf(side, layer, entry.key) : 1);
        }
    }

    std::size_t before(std::size_t position) const
    {
        return std::reduce(copies.begin(), copies.begin() + static_cast<std::ptrdiff_t>(position));
    }
};

/// For another depth, or layers that move: the same offsets everywhere, in the first `free` numbers.
Way shiftedWay(const Way &all, const Numbers &from, const Numbers &to, std::size_t free)
{
    Way shifted;
    for (const Repeat &repeat : all[Source]) {
        Numbers numbers = to;
        for (std::size_t n = 0; n < free; ++n)
            numbers[n] += repeat.front()[n] - from[n];
        const auto partner = std::ranges::lower_bound(all[Target], numbers, {},
                                                      [](const Repeat &other) { return other.front(); });
        if (partner != all[Target].end() && partner->front() == numbers) {
            shifted[Source].push_back(repeat);
            shifted[Target].push_back(*partner);
        }
    }
    return shifted;
}

/// Ways to carry a link to other layers, the widest first; the last is the dragged keys alone. A way with
/// more layers at one end than at the other has them stacked there. They end early at one that the sample
/// cannot show.
std::vector<Way> waysOf(const Handles &handles, std::size_t depth, const LayerSample *sample)
{
    std::vector<Way> ways;
    const Numbers &from = handles[Source].front().name.numbers;
    const Numbers &to = handles[Target].front().name.numbers;
    for (std::size_t total = 2 * depth + 1; total-- > 0;) {
        for (std::size_t free = 0; free <= std::min({total, depth, from.size()}); ++free) {
            if (total - free > std::min(depth, to.size()))
                continue;
            Way all = {repeatsOf(handles[Source], free), repeatsOf(handles[Target], total - free)};
            if (all[Source].empty() || all[Target].empty())
                continue;
            const Tally ours(all[Source], handles[Source].front(), Source, sample);
            const Tally theirs(all[Target], handles[Target].front(), Target, sample);
            if (ours.before(ours.copies.size()) == theirs.before(theirs.copies.size()) &&
                ours.before(ours.rank) == theirs.before(theirs.rank)) {
                if (ours.copies != theirs.copies)
                    return ways;
                ways.push_back(std::move(all));
                continue;
            }
            const auto [few, many] = std::minmax({all[Source].size(), all[Target].size()});
            if (few < many && many % few == 0 &&
                ours.rank / (all[Source].size() / few) == theirs.rank / (all[Target].size() / few))
                ways.push_back(all);
            if (2 * free == total)
                ways.push_back(shiftedWay(all, from, to, free));
        }
    }
    return ways;
}

/// The layer that a handle stands for in one layer, or null for a group of several.
const Layer *layerOf(LayerTree &tree, const Handle &handle, const Numbers &repeat, bool withBias)
{
    const std::vector<Entry> &entries = handle.namesakes.at(repeat);
    const Layer *layer = tree.layerOf(entries.front().key);
    if (!std::ranges::all_of(entries, [&](const Entry &entry) { return tree.layerOf(entry.key) == layer; }))
        return nullptr;
    if (handle.isGroup || (withBias && layer->main().key == entries.front().key))
        return layer;
    return tree.alone(*layer, *std::ranges::find(layer->members, entries.front().key, &Member::key));
}

/// Every tensor of each pair of groups goes by its key below the group, and the matcher pairs them.
TensorLinks linksWithin(const Handles &handles, const Way &repeats, const Rooted &source,
                        const Rooted &target)
{
    std::array<std::vector<Entry>, 2> entries;
    for (const Side side : {Source, Target}) {
        const Handle &handle = handles[side].front();
        const std::string name = "." + std::string(lastSegment(handle.name.blanked(-1)));
        for (std::size_t i = 0; i < repeats[side].size(); ++i) {
            for (Entry entry : handle.namesakes.at(repeats[side][i].front())) {
                entry.alias = (repeats[side].size() > 1 ? "layer." + std::to_string(i) : "layer") + name +
                              (handle.name.skeleton.empty() ? "." : "") + entry.alias;
                entries[side].push_back(entry);
            }
        }
    }
    ModelPair models(source, target, entries, {});
    Taken taken;
    TensorLinks links;
    linkCells(models, entries, {}, links, taken, {});
    taken.add(links);
    std::ranges::move(findLinks(models, links, taken, {}).links, std::back_inserter(links));
    return links;
}

} // namespace

DraggedLinks linksForDrag(const Rooted &source, const Rooted &target, const Words &from, const Words &to,
                          LinkScope scope, const LayerSample *sample)
{
    const std::array items = sample ? sample->items() : std::array{source.items(), target.items()};
    Handles handles;
    bool hasGroups = false;
    for (const Side side : {Source, Target}) {
        for (const std::string &name : side == Source ? from : to) {
            const Handle &handle =
                handles[side].emplace_back(handleOf(side == Source ? source : target, items[side], name));
            if (!handle.namesakes.contains(handle.name.numbers))
                return {.refusal = name + " holds no tensor"};
            hasGroups = hasGroups || handle.isGroup;
        }
    }
    ModelPair models(source, target,
                     {surroundingsOf(source, items[Source], from), surroundingsOf(target, items[Target], to)},
                     {});
    LayoutFinder layouts;
    const std::array trees = {&models.source, &models.target};
    std::size_t depth = 0;
    bool areLayers = true;
    for (const Side side : {Source, Target}) {
        for (const Handle &handle : handles[side]) {
            const Layer *first = trees[side]->layerOf(handle.namesakes.at(handle.name.numbers).front().key);
            depth = std::max(depth, first && scope == LinkScope::EveryLayer ? first->repeats : 0);
            areLayers = areLayers && first && layerOf(*trees[side], handle, handle.name.numbers, true);
        }
    }
    if (!areLayers && from.size() != to.size())
        return {.refusal = "only tensors and single layers can be split or fused"};

    for (const auto &repeats : waysOf(handles, depth, sample)) {
        if (!areLayers) {
            const bool isStacked = repeats[Source].size() != repeats[Target].size();
            TensorLinks links = linksWithin(handles, repeats, source, target);
            const auto stacks = [](const TensorLink &link) {
                return link.part >= 0 || link.stackedNumber >= 0;
            };
            if (!links.empty() && (!isStacked || std::ranges::any_of(links, stacks)))
                return {std::move(links)};
            continue;
        }
        for (const bool withBias : {scope == LinkScope::EveryLayer, false}) {
            Pairing pairing;
            bool whole = true;
            for (const Side side : {Source, Target}) {
                for (std::size_t part = 0; part < handles[side].size(); ++part) {
                    Layers &instances = (side == Source ? pairing.from : pairing.to).emplace_back();
                    for (const Repeat &repeat : repeats[side])
                        instances.push_back(
                            layerOf(*trees[side], handles[side][part], repeat[part], withBias));
                    whole = whole && std::ranges::count(instances, nullptr) == 0;
                }
            }
            if (!whole)
                break;
            TensorLinks links = layouts.cost(pairing) ? linksOfPairings(models, layouts, {pairing}, {}, {})
                                                      : resizingLinks(models, layouts, pairing, {});
            if (!links.empty())
                return {std::move(links)};
        }
    }
    return {.refusal = hasGroups ? "no tensors of these groups fit each other" : ""};
}

std::size_t namesakesAmong(const Keys &keys, const std::string &name)
{
    const std::string skeleton = NumberedKey(name).skeleton;
    KeySet namesakes;
    std::string_view last;
    for (const std::string_view key : keys) {
        if (const std::string_view own = namesakeIn(key, name, skeleton); !own.empty() && own != last)
            namesakes.insert(last = own);
    }
    return namesakes.size();
}

} // namespace tensorgraft::matching
