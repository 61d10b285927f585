#include "core/match/structure/repeated_layers.h"

#include "core/base/text.h"
#include "core/match/structure/word_order.h"

#include <span>

namespace tensorgraft::matching {
namespace {

using Peers = std::vector<RepeatedLayer *>;

std::string kindOf(const Layer &layer)
{
    return {static_cast<char>('A' + layer.shape().size()), layer.member(Role::Mean) ? 'm' : '-'};
}

std::string textOf(std::span<const std::int64_t> numbers)
{
    std::string text;
    for (const std::int64_t number : numbers)
        text += ',' + std::to_string(number);
    return text;
}

/// The numbers in [first, last) that are not blanked.
std::string numbersIn(const RepeatedLayer &repeated, std::size_t first, std::size_t last)
{
    const std::span numbers(repeated.first().numbered.numbers);
    first = std::max(first, repeated.blanks);
    last = std::min(last, numbers.size());
    return first < last ? textOf(numbers.subspan(first, last - first)) : "";
}

template <typename Key>
std::vector<Peers> grouped(const Peers &repeatedLayers, const Key &keyOf, const Context &context)
{
    std::unordered_map<std::string, std::size_t> positions;
    std::vector<Peers> groups;
    for (RepeatedLayer *repeated : repeatedLayers) {
        context.throwIfStopped();
        const auto [at, isNew] = positions.try_emplace(keyOf(*repeated), groups.size());
        if (isNew)
            groups.emplace_back();
        groups[at->second].push_back(repeated);
    }
    return groups;
}

void count(const Peers &repeatedLayers, Ordinal RepeatedLayer::*ordinal)
{
    for (int rank = 0; rank < std::ssize(repeatedLayers); ++rank)
        repeatedLayers[rank]->*ordinal = {rank, static_cast<int>(repeatedLayers.size())};
}

std::size_t runOf(const RepeatedLayer &repeated)
{
    if (repeated.blanks == 0)
        return 0;
    const auto together = [&](const Layer *a, const Layer *b) {
        const auto first = a->numbered.numbers.begin();
        return std::equal(first, first + static_cast<std::ptrdiff_t>(repeated.blanks - 1),
                          b->numbered.numbers.begin());
    };
    const Layers &all = repeated.instances;
    std::size_t run = 1;
    while (run < all.size() && together(all.front(), all[run]))
        ++run;
    for (std::size_t i = 1; i < all.size(); ++i) {
        if (together(all[i - 1], all[i]) != (i % run != 0))
            return 0;
    }
    return all.size() % run == 0 ? run : 0;
}

/// Text whose natural order is the usual order of layers.
std::string sequenceKey(const Layer &layer)
{
    const Words &sequence = vocabulary().sequence;
    const std::vector<std::string_view> segments = segmentsOf(layer.name);
    std::string key;
    for (std::size_t i = 0; i < segments.size(); ++i) {
        const Words &words = layer.meaning->bySegment[i];
        const auto known = std::ranges::find_first_of(words, sequence);
        const auto place = std::ranges::find(sequence, known == words.end() ? "layer" : *known);
        key += std::to_string(place - sequence.begin()) + ' ' +
               std::to_string(1 + std::clamp(shiftOf(words), -1, 1));
        key.append(" ").append(segments[i]).append(" ");
    }
    return key;
}

/// A repeated layer comes after every peer whose name parts from its own at a lower number.
void findPossibleRanks(const Peers &peers, const Context &context)
{
    std::unordered_map<std::string, Numbers> forks;
    const auto forEachFork = [&](const RepeatedLayer &repeated, const auto &visit) {
        context.throwIfStopped();
        const NumberedKey &name = repeated.first().numbered;
        for (std::size_t n = repeated.blanks; n < name.numbers.size(); ++n)
            visit(forks[std::string(name.through(n)) + numbersIn(repeated, 0, n)], name.numbers[n]);
    };
    for (const RepeatedLayer *repeated : peers)
        forEachFork(*repeated, [](Numbers &fork, std::int64_t number) { fork.push_back(number); });
    for (auto &fork : forks)
        std::ranges::sort(fork.second);
    for (RepeatedLayer *repeated : peers) {
        repeated->latest = static_cast<int>(peers.size()) - 1;
        forEachFork(*repeated, [&](const Numbers &fork, std::int64_t number) {
            const auto same = std::ranges::equal_range(fork, number);
            repeated->earliest += static_cast<int>(same.begin() - fork.begin());
            repeated->latest -= static_cast<int>(fork.end() - same.end());
        });
    }
}

void rankPeers(Peers peers, const Context &context)
{
    count(peers, &RepeatedLayer::likely);
    if (peers.size() < 2)
        return;
    findPossibleRanks(peers, context);
    std::ranges::stable_sort(peers, {}, [](const RepeatedLayer *repeated) -> const Numbers & {
        return repeated->first().numbered.numbers;
    });
    for (const Peers &alike : grouped(
             peers, [](const RepeatedLayer &repeated) { return repeated.first().numbered.skeleton; },
             context)) {
        count(alike, &RepeatedLayer::overall);
        const std::size_t repeats = alike.front()->first().repeats;
        for (const Peers &block : grouped(
                 alike, [&](const RepeatedLayer &repeated) { return numbersIn(repeated, 0, repeats); },
                 context))
            count(block, &RepeatedLayer::inBlock);
        for (const Peers &row : grouped(
                 alike, [&](const RepeatedLayer &repeated) { return numbersIn(repeated, repeats, -1); },
                 context))
            count(row, &RepeatedLayer::acrossBlocks);
    }
    rankByWords(peers, context);
}

/// The name without the words of its parts.
std::string surroundingsOf(const RepeatedLayer &repeated, const Words &parts)
{
    const Meaning &meaning = *repeated.first().meaning;
    const std::vector<std::string_view> segments = segmentsOf(repeated.name);
    std::string text = std::to_string(repeated.instances.size());
    bool found = false;
    for (std::size_t i = segments.size(); i-- > 0;) {
        Words words = meaning.bySegment[i];
        const auto isPart = [&](const std::string &word) { return hasWord(parts, word); };
        const bool namesPart = !found && std::erase_if(words, isPart) > 0;
        text += '.' + (namesPart ? joinText(words, " ") : std::string(segments[i]));
        found = found || namesPart;
    }
    return text;
}

Words partsOf(const Layer &layer)
{
    Words parts = layer.meaning->own;
    std::erase_if(parts, [](const std::string &word) { return !hasWord(vocabulary().parts, word); });
    return parts;
}

} // namespace

std::vector<RepeatedLayer> repeatedLayersOf(const Layers &layers, std::size_t depth, bool orderHasMeaning,
                                            const Context &context)
{
    std::vector<RepeatedLayer> found;
    std::unordered_map<std::string, std::size_t> positions;
    for (const Layer *layer : layers) {
        context.throwIfStopped();
        const std::size_t blanks = layer->blanksAt(depth);
        const std::string name = layer->numbered.blanked(blanks);
        const auto [at, isNew] = positions.try_emplace(kindOf(*layer) + name, found.size());
        if (isNew)
            found.push_back({.name = name, .blanks = blanks});
        RepeatedLayer &repeated = found[at->second];
        repeated.instances.push_back(layer);
        repeated.blanks = std::min(repeated.blanks, blanks);
        repeated.elements += static_cast<std::uint64_t>(layer->main().tensor->count());
    }
    std::vector<std::pair<std::string, RepeatedLayer *>> order;
    for (RepeatedLayer &repeated : found) {
        context.throwIfStopped();
        std::ranges::stable_sort(repeated.instances, {}, [](const Layer *layer) -> const Numbers & {
            return layer->numbered.numbers;
        });
        repeated.run = runOf(repeated);
        order.emplace_back(orderHasMeaning ? "" : sequenceKey(repeated.first()), &repeated);
    }
    const auto precedes = [&](std::string_view a, std::string_view b) {
        context.throwIfStopped();
        return naturalLess(a, b);
    };
    if (!orderHasMeaning)
        std::ranges::stable_sort(order, precedes, &std::pair<std::string, RepeatedLayer *>::first);

    std::vector<RepeatedLayer> repeatedLayers;
    repeatedLayers.reserve(found.size());
    Peers all;
    for (const auto &entry : order)
        all.push_back(&repeatedLayers.emplace_back(std::move(*entry.second)));
    const auto looks = [](const RepeatedLayer &repeated) {
        const Layer &layer = repeated.first();

        return kindOf(layer) + textOf(Numbers{static_cast<std::int64_t>(repeated.elements), layer.outputs(),
                                              std::ssize(repeated.instances), layer.looksLikeNorm()});
    };
    for (const Peers &peers : grouped(all, looks, context))
        rankPeers(peers, context);
    return repeatedLayers;
}

std::vector<Fusion> fusionsOf(const std::vector<RepeatedLayer> &repeatedLayers, const Context &context)
{
    std::map<std::string, std::map<Words, int>> named;
    std::map<std::pair<std::string, Shape>, std::vector<int>> alike;
    for (int index = 0; index < std::ssize(repeatedLayers); ++index) {
        context.throwIfStopped();
        const RepeatedLayer &repeated = repeatedLayers[index];
        const Words parts = partsOf(repeated.first());
        if (!parts.empty())
            named[surroundingsOf(repeated, parts)][parts] = index;
        else if (repeated.first().shape().size() >= 2)
            alike[{std::to_string(repeated.instances.size()).append(parentOf(repeated.name)),
                   repeated.first().shape()}]
                .push_back(index);
    }
    std::vector<Fusion> fusions;
    for (const auto &[surroundings, siblings] : named) {
        context.throwIfStopped();
        for (const Words &words : vocabulary().fusions) {
            // A part may itself be fused, as `kv` is.
            Fusion fusion;
            Words part;
            for (const std::string &word : words) {
                part.push_back(word);
                if (const auto found = siblings.find(part); found != siblings.end()) {
                    fusion.parts.push_back(found->second);
                    fusion.words.push_back(part.front());
                    part.clear();
                }
            }
            if (part.empty() && fusion.parts.size() > 1)
                fusions.push_back(fusion);
        }
    }
    for (const auto &[where, siblings] : alike) {
        for (const std::ptrdiff_t size : {2, 3}) {
            for (auto first = siblings.begin(); siblings.size() <= 4 && siblings.end() - first >= size;
                 ++first)
                fusions.push_back({.parts = {first, first + size}});
        }
    }
    return fusions;
}

} // namespace tensorgraft::matching
