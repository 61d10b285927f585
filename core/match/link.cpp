#include "core/match/link.h"

#include "core/base/text.h"
#include "core/match/assign/find_links.h"
#include "core/match/rules/generalise.h"
#include "core/match/shapes/pairing_links.h"
#include "core/match/shapes/recurrent/cell_links.h"
#include "core/match/shapes/resizing.h"
#include "core/match/structure/layer_grid.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <future>
#include <set>

namespace tensorgraft {
namespace {

using namespace matching;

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

/// Ways to carry a link to other layers, the widest first; the last is the dragged keys alone. A way with
/// more layers at one end than at the other has them stacked there.
std::vector<Way> waysOf(const Handles &handles, std::size_t depth)
{
    std::vector<Way> ways;
    const Numbers &from = handles[Source].front().name.numbers;
    const Numbers &to = handles[Target].front().name.numbers;
    for (std::size_t total = 2 * depth + 1; total-- > 0;) {
        for (std::size_t free = 0; free <= std::min({total, depth, from.size()}); ++free) {
            if (total - free > std::min(depth, to.size()))
                continue;
            const auto sources = repeatsOf(handles[Source], free);
            const auto targets = repeatsOf(handles[Target], total - free);
            if (sources.empty() || targets.empty())
                continue;
            const auto rankOf = [](const auto &repeats, const Numbers &dragged) {
                return static_cast<std::size_t>(
                    std::ranges::find(repeats, dragged, [](const auto &repeat) { return repeat.front(); }) -
                    repeats.begin());
            };
            const auto [few, many] = std::minmax({sources.size(), targets.size()});
            const bool aligned = many % few == 0 && rankOf(sources, from) / (sources.size() / few) ==
                                                        rankOf(targets, to) / (targets.size() / few);
            if (aligned)
                ways.push_back({sources, targets});
            if (2 * free != total || (aligned && few == many))
                continue;
            // Another depth, or layers that move: the same offsets everywhere.
            auto &shifted = ways.emplace_back();
            for (const auto &repeat : sources) {
                Numbers numbers = to;
                for (std::size_t n = 0; n < free; ++n)
                    numbers[n] += repeat.front()[n] - from[n];
                const auto partner = std::ranges::lower_bound(
                    targets, numbers, {}, [](const auto &other) { return other.front(); });
                if (partner != targets.end() && partner->front() == numbers) {
                    shifted[Source].push_back(repeat);
                    shifted[Target].push_back(*partner);
                }
            }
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

LinkProposal proposalOf(const TensorLinks &links, const Rooted &source, const Items &items,
                        std::size_t repeats)
{
    LinkProposal proposal{.layers = repeats};
    Keys keys;
    for (const Item *item : items)
        keys.push_back(source.keyOf(*item));
    for (GeneralRule &general : generalise(links, keys, Generality::Exact, {})) {
        proposal.rules.push_back(settled(general.rule));
        if (proposal.doubts.empty())
            proposal.doubts = links[general.links.front()].method->doubts;
    }
    std::set<std::string_view> filled;
    Words done;
    for (const TensorLink &link : links) {
        for (const std::string_view key : link.to) {
            if (filled.insert(key).second)
                proposal.filled.emplace_back(key);
        }
        if (!link.method->what.empty() && std::ranges::none_of(done, [&](const std::string &what) {
                return what.starts_with(link.method->what);
            }))
            done.push_back(link.method->what);
    }
    proposal.summary = done.empty() ? "renamed" : joinText(done, "; ");
    return proposal;
}

LinkProposal refusal(std::string why)
{
    return {.summary = std::move(why), .fits = false};
}

/// Links the keys as they are, so that the user can add the ops.
LinkProposal withoutLayoutOps(const Rooted &source, const Rooted &target, const Words &from, const Words &to)
{
    const auto shapesOf = [](const Rooted &rooted, const Words &keys) {
        Words shapes;
        for (const std::string &key : keys)
            shapes.push_back(formatShape(rooted.findTensor(key)->shape()));
        return listSome(shapes);
    };
    LinkMethod method;
    if (from.size() != to.size())
        method.ops = {step(from.size() == 1 ? "split" : "concat", {{"dim", 0}})};
    const bool reshapes = from.size() == to.size() &&
                          source.findTensor(from.front())->count() == target.findTensor(to.front())->count();
    if (reshapes)
        method = {
            .ops = {step("reshape", {{"shape", Value::listOf(target.findTensor(to.front())->shape())}})},
            .what = "reshaped",
            .doubts = {
                {Doubt::Kind::Layout,
                 "no convention leads from one shape to the other, so the elements keep their order"}}};
    LinkProposal proposal = proposalOf(
        {{Keys(from.begin(), from.end()), Keys(to.begin(), to.end()), std::make_shared<LinkMethod>(method)}},
        source, source.items(), 1);
    proposal.fits = reshapes;
    if (!reshapes)
        proposal.summary = shapesOf(source, from) + " does not fit " + shapesOf(target, to);
    return proposal;
}

/// As if the models held only these items.
LinkProposal proposeAmong(const std::array<Items, 2> &items, const Rooted &source, const Rooted &target,
                          const Words &from, const Words &to, LinkScope scope)
{
    Handles handles;
    bool hasGroups = false;
    for (const Side side : {Source, Target}) {
        for (const std::string &name : side == Source ? from : to) {
            const Handle &handle =
                handles[side].emplace_back(handleOf(side == Source ? source : target, items[side], name));
            if (!handle.namesakes.contains(handle.name.numbers))
                return refusal(name + " holds no tensor");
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
        return refusal("only tensors and single layers can be split or fused");

    for (const auto &repeats : waysOf(handles, depth)) {
        const std::size_t count = std::min(repeats[Source].size(), repeats[Target].size());
        if (!areLayers) {
            const bool isStacked = repeats[Source].size() != repeats[Target].size();
            const TensorLinks links = linksWithin(handles, repeats, source, target);
            const auto stacks = [](const TensorLink &link) {
                return link.part >= 0 || link.stackedNumber >= 0;
            };
            if (!links.empty() && (!isStacked || std::ranges::any_of(links, stacks)))
                return proposalOf(links, source, items[Source], count);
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
            const TensorLinks links = layouts.cost(pairing)
                                          ? linksOfPairings(models, layouts, {pairing}, {}, {})
                                          : resizingLinks(models, layouts, pairing, {});
            if (!links.empty())
                return proposalOf(links, source, items[Source], count);
        }
    }
    return hasGroups ? refusal("no tensors of these groups fit each other")
                     : withoutLayoutOps(source, target, from, to);
}

/// The first key at or below a name, or empty.
std::string_view firstKeyIn(const Rooted &rooted, const std::string &name)
{
    for (const Item *item : rooted.items()) {
        const std::string_view key = rooted.keyOf(*item);
        if (name.empty() || isAtOrUnder(key, name))
            return key;
    }
    return {};
}

/// Among thousands of layers that are alike, a few tell the rules. Two samples that give the same rules show
/// that those do not depend on the sample.
std::optional<LinkProposal> proposeBySamples(const Rooted &source, const Rooted &target, const Words &from,
                                             const Words &to, LinkScope scope)
{
    const std::array keys = {firstKeyIn(source, from.front()), firstKeyIn(target, to.front())};
    Numbers dragged = LayerGrid::numbersIn(keys[Source]);
    dragged.erase(std::ranges::mismatch(dragged, LayerGrid::numbersIn(keys[Target])).in1, dragged.end());
    if (dragged.empty())
        return std::nullopt;
    auto otherGrid =
        std::async(std::launch::async, LayerGrid::around, std::cref(target), keys[Target], dragged.size());
    const std::array grids = {LayerGrid::around(source, keys[Source], dragged.size()), otherGrid.get()};
    if (!grids[Source] || !grids[Target] || grids[Source]->values() != grids[Target]->values())
        return std::nullopt;
    const LayerGrid::Choice &all = grids[Source]->values();
    LayerGrid::Choice choice;
    const auto propose = [&](bool withLast) {
        choice.clear();
        for (const Numbers &values : all) {
            const std::int64_t other = withLast || values.size() < 2 ? values.back() : values[1];
            const std::set chosen = {values.front(), dragged[choice.size()], other};
            choice.emplace_back(chosen.begin(), chosen.end());
        }
        return proposeAmong({grids[Source]->sample(choice), grids[Target]->sample(choice)}, source, target,
                            from, to, scope);
    };
    const LinkProposal first = propose(false);
    LinkProposal proposal = propose(true);
    const auto isGeneral = [](const Rule &a, const Rule &b) {
        return a.when.empty() && formatRule(a) == formatRule(b);
    };
    if (!proposal.fits || !std::ranges::equal(first.rules, proposal.rules, isGeneral))
        return std::nullopt;
    const std::size_t named = LayerGrid::numbersIn(from.front()).size();
    if (scope == LinkScope::TheseKeysOnly && named >= dragged.size() && first.filled == proposal.filled)
        return proposal;
    proposal.filled = grids[Target]->inEveryLayer(proposal.filled, choice);
    proposal.layers = proposal.layers * layersIn(all, named) / layersIn(choice, named);
    return proposal.filled.empty() ? std::nullopt : std::optional(std::move(proposal));
}

} // namespace

bool isAtOrUnder(std::string_view key, std::string_view row)
{
    return key.starts_with(row) && (key.size() == row.size() || isSeparator(key[row.size()]));
}

LinkProposal proposeLink(const Rooted &source, const Rooted &target, const std::vector<std::string> &from,
                         const std::vector<std::string> &to, LinkScope scope)
{
    constexpr std::size_t mostUnsampled = 2000;
    if (from.empty() || to.empty() || (from.size() > 1 && to.size() > 1))
        return refusal("link one to one, one to several, or several to one");
    std::optional<LinkProposal> sampled = source.items().size() > mostUnsampled
                                              ? proposeBySamples(source, target, from, to, scope)
                                              : std::nullopt;
    LinkProposal proposal =
        sampled ? std::move(*sampled)
                : proposeAmong({source.items(), target.items()}, source, target, from, to, scope);
    if (proposal.fits && proposal.layers > 1)
        proposal.summary += fmt::format(", in {} layers", proposal.layers);
    if (proposal.fits && proposal.filled.size() > proposal.layers)
        proposal.summary += fmt::format(" ({})", counted(std::ssize(proposal.filled), "tensor"));
    return proposal;
}

} // namespace tensorgraft
