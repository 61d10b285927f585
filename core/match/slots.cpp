#include "core/match/slots.h"

#include "core/base/text.h"

#include <span>

namespace tensorgraft::matching {
namespace {

using Slots = std::vector<Slot *>;

std::string kindOf(const Module &module)
{
    return {static_cast<char>('A' + module.shape().size()), module.member(Role::Mean) ? 'm' : '-'};
}

std::string textOf(std::span<const std::int64_t> numbers)
{
    std::string text;
    for (const std::int64_t number : numbers)
        text += ',' + std::to_string(number);
    return text;
}

/// The numbers in [first, last) that are not blanked.
std::string numbersIn(const Slot &slot, std::size_t first, std::size_t last)
{
    const std::span numbers(slot.first().numbered.numbers);
    first = std::max(first, slot.blanks);
    last = std::min(last, numbers.size());
    return first < last ? textOf(numbers.subspan(first, last - first)) : "";
}

template <typename Key>
std::vector<Slots> grouped(const Slots &slots, const Key &keyOf)
{
    std::unordered_map<std::string, std::size_t> positions;
    std::vector<Slots> groups;
    for (Slot *slot : slots) {
        const auto [at, isNew] = positions.try_emplace(keyOf(*slot), groups.size());
        if (isNew)
            groups.emplace_back();
        groups[at->second].push_back(slot);
    }
    return groups;
}

void count(const Slots &slots, Ordinal Slot::*ordinal)
{
    for (int rank = 0; rank < std::ssize(slots); ++rank)
        slots[rank]->*ordinal = {rank, static_cast<int>(slots.size())};
}

std::size_t runOf(const Slot &slot)
{
    if (slot.blanks == 0)
        return 0;
    const auto together = [&](const Module *a, const Module *b) {
        const auto first = a->numbered.numbers.begin();
        return std::equal(first, first + static_cast<std::ptrdiff_t>(slot.blanks - 1),
                          b->numbered.numbers.begin());
    };
    const Modules &all = slot.instances;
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
std::string sequenceKey(const Module &module)
{
    const Words &sequence = vocabulary().sequence;
    const std::vector<std::string_view> segments = segmentsOf(module.name);
    std::string key;
    for (std::size_t i = 0; i < segments.size(); ++i) {
        const Words &words = module.meaning->bySegment[i];
        const auto known = std::ranges::find_first_of(words, sequence);
        const auto place = std::ranges::find(sequence, known == words.end() ? "layer" : *known);
        key += std::to_string(place - sequence.begin()).append(" ").append(segments[i]).append(" ");
    }
    return key;
}

/// Zero when the name gives no hint.
int placeOfNorm(const Module &module)
{
    const auto &places = vocabulary().normPlaces;
    const auto said =
        std::ranges::find_if(places, [&](const auto &place) { return module.says(place.first); });
    int place = said == places.end() ? 0 : said->second;
    for (const auto &[word, shift] : vocabulary().normShifts)
        place += module.says(word) ? shift : 0;
    return place;
}

void countNormsByWords(Slots peers)
{
    std::erase_if(peers, [](const Slot *slot) {
        const Module &module = slot->first();
        return !module.says("norm") || module.says("query") || module.says("key") || slot->inBlock.of > 1 ||
               (module.repeats == 0 && placeOfNorm(module) == 0);
    });
    const auto blockOf = [](const Slot &slot) {
        return std::string(slot.first().block()) + numbersIn(slot, 0, slot.first().repeats);
    };
    const auto place = [](const Slot *slot) { return placeOfNorm(slot->first()); };
    for (Slots &norms : grouped(peers, blockOf)) {
        std::ranges::sort(norms, {}, place);
        // A bare `norm` comes first, but words that we do not know may put one anywhere.
        const auto isUnplaced = [&](const Slot *slot) {
            const Module &module = slot->first();
            return place(slot) == 0 && (module.meaning->own != Words{"norm"} ||
                                        parentOf(module.numbered.skeleton).size() > module.block().size());
        };
        if (norms.size() < 2 || std::ranges::any_of(norms, isUnplaced) ||
            std::ranges::adjacent_find(norms, {}, place) != norms.end())
            continue;
        count(norms, &Slot::inBlock);
        if (std::ranges::all_of(norms, [](const Slot *slot) { return slot->overall.of == 1; }))
            count(norms, &Slot::overall);
    }
}

/// A slot comes after every peer whose name parts from its own at a lower number.
void findPossibleRanks(const Slots &peers)
{
    std::unordered_map<std::string, Numbers> forks;
    const auto forEachFork = [&](const Slot &slot, const auto &visit) {
        const NumberedKey &name = slot.first().numbered;
        for (std::size_t n = slot.blanks; n < name.numbers.size(); ++n)
            visit(forks[std::string(name.through(n)) + numbersIn(slot, 0, n)], name.numbers[n]);
    };
    for (const Slot *slot : peers)
        forEachFork(*slot, [](Numbers &fork, std::int64_t number) { fork.push_back(number); });
    for (auto &fork : forks)
        std::ranges::sort(fork.second);
    for (Slot *slot : peers) {
        slot->latest = static_cast<int>(peers.size()) - 1;
        forEachFork(*slot, [&](const Numbers &fork, std::int64_t number) {
            const auto same = std::ranges::equal_range(fork, number);
            slot->earliest += static_cast<int>(same.begin() - fork.begin());
            slot->latest -= static_cast<int>(fork.end() - same.end());
        });
    }
}

void rankPeers(Slots peers)
{
    count(peers, &Slot::likely);
    if (peers.size() < 2)
        return;
    findPossibleRanks(peers);
    std::ranges::stable_sort(
        peers, {}, [](const Slot *slot) -> const Numbers & { return slot->first().numbered.numbers; });
    for (const Slots &alike :
         grouped(peers, [](const Slot &slot) { return slot.first().numbered.skeleton; })) {
        count(alike, &Slot::overall);
        const std::size_t repeats = alike.front()->first().repeats;
        for (const Slots &block :
             grouped(alike, [&](const Slot &slot) { return numbersIn(slot, 0, repeats); }))
            count(block, &Slot::inBlock);
        for (const Slots &row :
             grouped(alike, [&](const Slot &slot) { return numbersIn(slot, repeats, -1); }))
            count(row, &Slot::acrossBlocks);
    }
    countNormsByWords(peers);
}

/// The name without the words of its parts.
std::string surroundingsOf(const Slot &slot, const Words &parts)
{
    const Meaning &meaning = *slot.first().meaning;
    const std::vector<std::string_view> segments = segmentsOf(slot.name);
    std::string text = std::to_string(slot.instances.size());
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

Words partsOf(const Module &module)
{
    Words parts = module.meaning->own;
    std::erase_if(parts, [](const std::string &word) { return !hasWord(vocabulary().parts, word); });
    return parts;
}

} // namespace

std::vector<Slot> slotsOf(const Modules &modules, std::size_t depth, bool orderHasMeaning)
{
    std::vector<Slot> found;
    std::unordered_map<std::string, std::size_t> positions;
    for (const Module *module : modules) {
        const std::size_t blanks = module->blanksAt(depth);
        const std::string name = module->numbered.blanked(blanks);
        const auto [at, isNew] = positions.try_emplace(kindOf(*module) + name, found.size());
        if (isNew)
            found.push_back({.name = name, .blanks = blanks});
        Slot &slot = found[at->second];
        slot.instances.push_back(module);
        slot.blanks = std::min(slot.blanks, blanks);
        slot.elements += static_cast<std::uint64_t>(module->main().tensor->count());
    }
    std::vector<std::pair<std::string, Slot *>> order;
    for (Slot &slot : found) {
        std::ranges::stable_sort(slot.instances, {}, [](const Module *module) -> const Numbers & {
            return module->numbered.numbers;
        });
        slot.run = runOf(slot);
        order.emplace_back(orderHasMeaning ? "" : sequenceKey(slot.first()), &slot);
    }
    if (!orderHasMeaning)
        std::ranges::stable_sort(order, naturalLess, &std::pair<std::string, Slot *>::first);

    std::vector<Slot> slots;
    slots.reserve(found.size());
    Slots all;
    for (const auto &entry : order)
        all.push_back(&slots.emplace_back(std::move(*entry.second)));
    const auto looks = [](const Slot &slot) {
        const Module &module = slot.first();
        const bool isNorm = module.shape().size() == 1 && module.members.size() > 1;
        return kindOf(module) + textOf(Numbers{static_cast<std::int64_t>(slot.elements), module.outputs(),
                                               std::ssize(slot.instances), isNorm});
    };
    for (const Slots &peers : grouped(all, looks))
        rankPeers(peers);
    return slots;
}

std::vector<Fusion> fusionsOf(const std::vector<Slot> &slots)
{
    std::map<std::string, std::map<Words, int>> named;
    std::map<std::pair<std::string, Shape>, std::vector<int>> alike;
    for (int index = 0; index < std::ssize(slots); ++index) {
        const Slot &slot = slots[index];
        const Words parts = partsOf(slot.first());
        if (!parts.empty())
            named[surroundingsOf(slot, parts)][parts] = index;
        else if (slot.first().shape().size() >= 2)
            alike[{std::to_string(slot.instances.size()).append(parentOf(slot.name)), slot.first().shape()}]
                .push_back(index);
    }
    std::vector<Fusion> fusions;
    for (const auto &[surroundings, siblings] : named) {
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
