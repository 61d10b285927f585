#include "core/match/shapes/recurrent/cell_pairs.h"

#include "core/base/text.h"

#include <set>
#include <utility>

namespace tensorgraft::matching {
namespace {

constexpr std::size_t mostRivals = 4;

/// A cell's name, taken apart.
struct Place {
    const Cell *cell = nullptr;
    /// Those that tell something, but for the direction.
    Words words;
    bool isBackward = false;
    /// The name without its numbers, and one number for each segment: Keras leaves out the first one's zero.
    std::string stem;
    Numbers numbers;
};

using Places = std::vector<Place>;
using BothSides = std::array<Places, 2>;

Place placeOf(const Cell &cell)
{
    const Conventions::Recurrent &recurrent = conventions().recurrent;
    Place place{&cell};
    for (const std::string_view segment : segmentsOf(cell.name)) {
        const NumberedKey numbered(segment);
        place.numbers.insert(place.numbers.end(), numbered.numbers.begin(), numbered.numbers.end());
        if (numbered.numbers.empty())
            place.numbers.push_back(0);
        place.stem += joinText(piecesOf(numbered.skeleton), "") + '.';
        for (const std::string &word : vocabulary().wordsOfSegment(segment)) {
            if (hasWord(recurrent.backward, word))
                place.isBackward = true;
            else if (!hasWord(recurrent.generic, word) && !hasWord(vocabulary().generic, word) &&
                     !hasWord(place.words, word))
                place.words.push_back(word);
        }
    }
    return place;
}

auto sizesOf(const Cell &cell)
{
    return std::tuple(cell.gates(), cell.inputs, cell.size);
}

/// Whether only their numbers tell the cells apart.
bool areNumbered(Places &places)
{
    std::ranges::sort(places, {}, &Place::numbers);
    return std::ranges::all_of(places,
                               [&](const Place &place) { return place.stem == places.front().stem; }) &&
           std::ranges::adjacent_find(places, {}, &Place::numbers) == places.end();
}

/// Whether they take different words from a list of which a name has one.
bool contradict(const Words &a, const Words &b)
{
    return std::ranges::any_of(vocabulary().exclusive, [&](const Words &list) {
        const auto its = std::ranges::find_first_of(a, list);
        return its != a.end() && !hasWord(b, *its) && std::ranges::find_first_of(b, list) != b.end();
    });
}

void sortByLikelyOrder(Places &places, bool orderHasMeaning)
{
    const Words &sequence = vocabulary().sequence;
    std::ranges::sort(places, {}, [&](const Place &place) {
        const auto usual = std::ranges::find_first_of(sequence, place.words) - sequence.begin();
        // The name of one direction may have a segment more.
        Numbers numbers = place.numbers;
        while (!numbers.empty() && numbers.back() == 0)
            numbers.pop_back();
        return std::tuple(orderHasMeaning ? place.cell->position : 0, usual, place.words, numbers,
                          place.isBackward);
    });
}

/// Among cells of one kind and size.
void pairAlike(const ModelPair &models, const BothSides &all, std::vector<CellPair> &pairs)
{
    std::array<std::set<std::string>, 2> used;
    const auto wordsOf = [](const Place &place) {
        std::set<std::string> words(place.words.begin(), place.words.end());
        if (place.isBackward)
            words.insert(conventions().recurrent.backward.at(0));
        return words;
    };
    for (const Side side : {Source, Target}) {
        for (const Place &place : all[side])
            used[side].merge(wordsOf(place));
    }
    std::map<std::set<std::string>, BothSides> groups;
    for (const Side side : {Source, Target}) {
        for (const Place &place : all[side]) {
            std::set<std::string> words = wordsOf(place);
            std::erase_if(words, [&](const std::string &word) { return !used[1 - side].contains(word); });
            groups[words][side].push_back(place);
        }
    }
    BothSides rest;
    // As many as both have, in their order; the others join the rest.
    const auto pairInOrder = [&](BothSides group, const Evidence &evidence, bool isSure) {
        for (const Side side : {Source, Target}) {
            if (!isSure)
                sortByLikelyOrder(group[side], models.tree(side).orderHasMeaning());
        }
        const auto &[sources, targets] = group;
        const std::size_t count = std::min(sources.size(), targets.size());
        for (std::size_t i = 0; i < count; ++i) {
            CellPair &pair = pairs.emplace_back(CellPair{sources[i].cell, targets[i].cell, evidence});
            if (contradict(sources[i].words, targets[i].words))
                pair.doubt = Doubt{Doubt::Kind::Names, "the shapes fit, but the names disagree"};
            else if (!isSure)
                pair.doubt =
                    Doubt{Doubt::Kind::Rival, "the names do not say which of several like cells it is"};
            const std::size_t first = i - std::min(i, mostRivals / 2);
            for (std::size_t k = first; pair.doubt && k < std::min(first + mostRivals + 1, sources.size());
                 ++k) {
                if (k != i)
                    pair.rivals.push_back(sources[k].cell);
            }
        }
        for (const Side side : {Source, Target})
            rest[side].insert(rest[side].end(), group[side].begin() + static_cast<std::ptrdiff_t>(count),
                              group[side].end());
    };
    for (auto &[words, group] : groups) {
        const bool isSure = group[Source].size() == group[Target].size() && areNumbered(group[Source]) &&
                            areNumbered(group[Target]);
        pairInOrder(group,
                    {words.empty() ? Evidence::Kind::Place : Evidence::Kind::Words,
                     {words.begin(), words.end()},
                     isSure && group[Source].size() > 1},
                    isSure);
    }
    pairInOrder(std::exchange(rest, {}), {}, false);
}

} // namespace

std::vector<CellPair> pairCells(const ModelPair &models, const std::array<Cells, 2> &cells,
                                const TensorLinks &known, const Context &context)
{
    std::vector<CellPair> pairs;
    std::unordered_set<const Cell *> paired;
    const auto pair = [&](const Cell &from, const Cell &to, const Evidence &evidence) {
        if (sizesOf(from) != sizesOf(to) || paired.contains(&from) || paired.contains(&to))
            return;
        paired.insert({&from, &to});
        pairs.push_back({&from, &to, evidence});
    };
    std::array<std::unordered_map<std::string_view, const Cell *>, 2> byKernel;
    std::unordered_map<std::string_view, const Cell *> byName;
    for (const Side side : {Source, Target}) {
        for (const Cell &cell : cells[side]) {
            for (std::size_t i = 0; cell.directions < 2 && i < cell.kernels.size(); ++i)
                byKernel[side][cell.kernels[i].key] = &cell;
            if (side == Source)
                byName[cell.name] = &cell;
        }
    }
    for (const TensorLink &link : known) {
        context.throwIfStopped();
        const auto from = byKernel[Source].find(link.from.front());
        const auto to = byKernel[Target].find(link.to.front());
        if (from != byKernel[Source].end() && to != byKernel[Target].end())
            pair(*from->second, *to->second, {});
    }
    for (const Cell &cell : cells[Target]) {
        if (const auto namesake = byName.find(cell.name);
            namesake != byName.end() && namesake->second->spelling == cell.spelling)
            pair(*namesake->second, cell, {Evidence::Kind::SameName});
    }
    std::map<decltype(sizesOf({})), BothSides> alike;
    for (const Side side : {Source, Target}) {
        for (const Cell &cell : cells[side]) {
            context.throwIfStopped();
            if (!paired.contains(&cell))
                alike[sizesOf(cell)][side].push_back(placeOf(cell));
        }
    }
    for (const auto &[sizes, places] : alike) {
        context.throwIfStopped();
        pairAlike(models, places, pairs);
    }
    return pairs;
}

} // namespace tensorgraft::matching
