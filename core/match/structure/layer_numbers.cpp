// What the numbers in a layer tree's names count.

#include "core/match/structure/layer_tree.h"

#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// A number above this counts layers, whatever it is a number of.
constexpr std::int64_t largestLocalNumber = 8;

} // namespace

void LayerTree::countBlocks()
{
    for (Layer &layer : m_storage) {
        layer.repeats = 0;
        layer.redundant = 0;
    }
    findRepeats();
    findRedundantNumbers();
}

/// A number counts blocks when it holds several layers, or runs 0, 1, … over like ones, or is large.
void LayerTree::findRepeats()
{
    std::unordered_set<std::string_view> repeated;
    std::unordered_map<std::string, const Layer *> firstUnder;
    for (const Layer &layer : m_storage) {
        m_context.throwIfStopped();
        const NumberedKey &key = layer.numbered;
        std::string numbers;
        for (std::size_t n = 0; n < key.numbers.size(); ++n) {
            const std::string_view prefix = key.through(n);
            numbers += ',' + std::to_string(key.numbers[n]);
            if (repeated.contains(prefix))
                continue;
            if (key.numbers[n] > largestLocalNumber ||
                !firstUnder.try_emplace(std::string(prefix) + numbers, &layer).second)
                repeated.insert(prefix);
        }
    }
    for (const Layer &layer : m_storage) {
        const NumberedKey &key = layer.numbered;
        if (lastSegment(key.skeleton) != std::string(1, NumberedKey::mark) || key.numbers.back() != 1)
            continue;
        std::string first = key.skeleton;
        for (std::size_t n = 0; n + 1 < key.numbers.size(); ++n)
            first += ',' + std::to_string(key.numbers[n]);
        const auto sibling = firstUnder.find(first + ",0");
        if (sibling != firstUnder.end() && sibling->second->shape() == layer.shape())
            repeated.insert(key.skeleton);
    }
    for (Layer &layer : m_storage) {
        for (std::size_t n = 0; n < layer.numbered.numbers.size(); ++n) {
            if (repeated.contains(layer.numbered.through(n)))
                layer.repeats = n + 1;
        }
    }
}

/// A number is redundant when the numbers before it settle it.
void LayerTree::findRedundantNumbers()
{
    struct Level {
        std::map<Numbers, std::int64_t> firstValues;
        bool branches = false;
    };
    std::unordered_map<std::string_view, Level> levels;
    for (const Layer &layer : m_storage) {
        m_context.throwIfStopped();
        const Numbers &numbers = layer.numbered.numbers;
        for (std::size_t n = 0; n < std::min<std::size_t>(layer.repeats, 64); ++n) {
            Level &level = levels[layer.numbered.through(n)];
            const auto own = numbers.begin() + static_cast<std::ptrdiff_t>(n);
            level.branches =
                level.branches ||
                level.firstValues.try_emplace({numbers.begin(), own}, *own).first->second != *own;
        }
    }
    for (Layer &layer : m_storage) {
        for (std::size_t n = 0; n < std::min<std::size_t>(layer.repeats, 64); ++n)
            layer.redundant |= levels[layer.numbered.through(n)].branches ? 0 : std::uint64_t{1} << n;
    }
}

void LayerTree::renumber(const Layers &layers, const Renumbering &change)
{
    for (const Layer *known : layers) {
        m_context.throwIfStopped();
        Layer &layer = *m_byKey.at(known->main().key);
        if (layer.writtenName.empty())
            layer.writtenName = layer.name;
        change(layer.numbered.numbers);
        layer.name = layer.numbered.blanked(0);
    }
}

void LayerTree::doubtNumbers(const Layers &layers, const Renumbering &change, const char *doubt)
{
    std::map<std::pair<std::string_view, Numbers>, const Layer *> byName;
    for (const Layer *layer : layers)
        byName.try_emplace({layer->numbered.skeleton, layer->numbered.numbers}, layer);
    for (const Layer *known : layers) {
        m_context.throwIfStopped();
        Layer &layer = *m_byKey.at(known->main().key);
        Numbers numbers = layer.numbered.numbers;
        change(numbers);
        const auto other = byName.find({layer.numbered.skeleton, numbers});
        layer.numberingDoubt = doubt;
        layer.standIn = other == byName.end() ? nullptr : other->second;
    }
}

} // namespace tensorgraft::matching
