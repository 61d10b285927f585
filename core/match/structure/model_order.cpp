#include "core/match/structure/model_order.h"

#include "core/base/text.h"
#include "core/match/structure/word_order.h"

#include <numeric>
#include <unordered_map>

namespace tensorgraft::matching {
namespace {

constexpr int deepestGroup = 32;

int placeOf(std::string_view word)
{
    return static_cast<int>(std::ranges::find(vocabulary().sequence, word) - vocabulary().sequence.begin());
}

/// What one segment of a name says of its place.
struct Hint {
    /// In the vocabulary's sequence; below zero for a layer's own tensors.
    int place = 0;
    int shift = 0;
    bool isNorm = false;
    bool isLayerScale = false;
};

Hint hintOf(std::string_view segment)
{
    const Vocabulary &known = vocabulary();
    if (const auto leaf = known.leaves.find(segment); leaf != known.leaves.end())
        return {static_cast<int>(leaf->second.role) - static_cast<int>(Role::Counter) - 1};
    Words words = known.wordsOfSegment(segment);
    std::ranges::stable_partition(words,
                                  [&](const std::string &word) { return !hasWord(known.generic, word); });
    const auto word = std::ranges::find_first_of(words, known.sequence);
    const bool isAfterAttention = hasWord(words, "postattention");
    return {placeOf(isAfterAttention      ? "attention"
                    : word == words.end() ? "layer"
                                          : *word),
            isAfterAttention ? 1 : shiftOf(words), hasWord(words, "norm"), hasWord(words, "gain")};
}

/// The keys under one name in a group.
struct Sibling {
    std::string_view name;
    std::vector<std::size_t> keys;
    bool isGroup = false;
    Hint hint;
    /// The sibling that it is sorted as, and whether it stands before or after that one.
    const Sibling *host = nullptr;
    int side = 0;

    std::string_view number() const { return name.substr(name.find_last_not_of("0123456789") + 1); }
};

bool precedes(const Sibling &a, const Sibling &b)
{
    const auto rank = [](const Sibling &one) {
        return std::pair(one.hint.place, std::clamp(one.hint.shift, -1, 1));
    };
    return rank(a) != rank(b) ? rank(a) < rank(b) : naturalLess(a.name, b.name);
}

/// A norm goes with a sublayer, which its words or its number tell, or else with the layer of its number.
void findHosts(std::vector<Sibling> &siblings)
{
    const int attention = placeOf("attention");
    const int mlp = placeOf("mlp");
    const int norm = placeOf("norm");
    std::vector<const Sibling *> sublayers;
    std::unordered_map<std::string_view, const Sibling *> numbered;
    for (const Sibling &one : siblings) {
        if (one.hint.isNorm || one.hint.isLayerScale)
            continue;
        if (one.hint.place == attention || one.hint.place == placeOf("cross") || one.hint.place == mlp)
            sublayers.push_back(&one);
        else if (!one.number().empty() && one.number() != one.name)
            numbered.emplace(one.number(), &one);
    }
    std::size_t norms = 0;
    std::size_t scales = 0;
    for (Sibling &one : siblings) {
        if (!one.hint.isNorm && !one.hint.isLayerScale)
            continue;
        const auto named = std::ranges::find(sublayers, one.hint.place,
                                             [](const Sibling *sublayer) { return sublayer->hint.place; });
        if (named != sublayers.end()) {
            one.host = *named;
            one.side = one.hint.shift > 0 ? 1 : -1;
        } else if (!sublayers.empty() && (one.hint.place == norm || one.hint.isLayerScale)) {
            const std::size_t turn = one.hint.isNorm ? norms++ : scales++;
            one.host = sublayers[std::min(turn, sublayers.size() - 1)];
            one.side = one.hint.isNorm && turn < sublayers.size() ? -1 : 1;
        } else if (const auto same = numbered.find(one.number()); same != numbered.end()) {
            one.host = same->second;
            one.side = 1;
        } else if (one.hint.place == norm && one.hint.shift < 0) {
            one.hint = {placeOf("embedding"), 1, true};
        }
    }
}

class Sorter {
public:
    explicit Sorter(std::span<const std::string_view> keys) : m_keys(keys) {}

    /// Of keys that share their first `start` characters.
    void sort(const std::vector<std::size_t> &keys, std::size_t start, int depth)
    {
        if (keys.size() == 1 || depth == deepestGroup) {
            order.insert(order.end(), keys.begin(), keys.end());
            return;
        }
        std::vector<Sibling> siblings = siblingsOf(keys, start, depth);
        std::ranges::stable_sort(siblings, precedes);
        findHosts(siblings);
        std::vector<const Sibling *> placed;
        placed.reserve(siblings.size());
        for (const Sibling &one : siblings)
            placed.push_back(&one);
        std::ranges::stable_sort(placed, [](const Sibling *a, const Sibling *b) {
            const Sibling *first = a->host ? a->host : a;
            const Sibling *second = b->host ? b->host : b;
            return first == second ? a->side < b->side : precedes(*first, *second);
        });
        for (const Sibling *one : placed)
            sort(one->keys, start + one->name.size() + 1, one->isGroup ? depth + 1 : deepestGroup);
    }

    std::vector<std::size_t> order;

private:
    std::vector<Sibling> siblingsOf(const std::vector<std::size_t> &keys, std::size_t start, int depth)
    {
        std::vector<Sibling> siblings;
        std::unordered_map<std::string_view, std::size_t> positions;
        for (const std::size_t key : keys) {
            const std::string_view rest = m_keys[key].substr(start);
            const std::size_t cut = rest.find_first_of("./");
            const bool isGroup = cut != std::string_view::npos;
            const auto [at, isNew] =
                positions.try_emplace(isGroup ? rest.substr(0, cut + 1) : rest, siblings.size());
            if (isNew)
                siblings.push_back(
                    {rest.substr(0, cut), {}, isGroup, hintFor(rest.substr(0, cut), isGroup, depth)});
            siblings[at->second].keys.push_back(key);
        }
        return siblings;
    }

    Hint hintFor(std::string_view name, bool isGroup, int depth)
    {
        // Long lists differ only in their numbers.
        const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
        const auto [known, isNew] = m_hints.try_emplace(stem);
        if (isNew)
            known->second = hintOf(stem);
        Hint hint = known->second;
        if (const auto whole = vocabulary().alone.find(name); depth == 0 && whole != vocabulary().alone.end())
            hint.place = placeOf(whole->second);
        // A class token is a tensor, and a module of that name classifies.
        if (isGroup && hint.place == placeOf("class"))
            hint.place = placeOf("head");
        if (hint.place < 0 && (isGroup || stem != name))
            hint.place = placeOf("layer");
        return hint;
    }

    std::span<const std::string_view> m_keys;
    std::unordered_map<std::string_view, Hint> m_hints;
};

} // namespace

std::vector<std::size_t> likelyOrderOf(std::span<const std::string_view> keys)
{
    std::vector<std::size_t> all(keys.size());
    std::iota(all.begin(), all.end(), 0);
    Sorter sorter(keys);
    sorter.sort(all, 0, 0);
    return std::move(sorter.order);
}

} // namespace tensorgraft::matching
