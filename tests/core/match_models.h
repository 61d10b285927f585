#pragma once

#include "core/base/text.h"
#include "core/match/match.h"
#include "tests/support/tensors.h"

namespace tensorgraft::testing {

using Names = std::vector<std::string>;

/// Entries such as "blocks.#.fc+ 8 4": `#` runs over the layers, and a last `+` stands for a weight with a
/// bias for its first axis, `-` for its last. Each model gets other values.
inline NamedTensors tensorsOf(const Names &entries, int layers = 3)
{
    static unsigned seed = 0;
    NamedTensors tensors;
    for (int layer = 0; layer < layers; ++layer) {
        for (const std::string &entry : entries) {
            const Names words = splitText(entry, ' ');
            std::string key = words.front();
            if (const std::size_t at = key.find('#'); at != key.npos)
                key.replace(at, 1, std::to_string(layer));
            else if (layer > 0)
                continue;
            Shape shape;
            for (std::size_t i = 1; i < words.size(); ++i)
                shape.push_back(*parseInteger(words[i]));
            const char last = key.back();
            if (last == '+' || last == '-') {
                key.pop_back();
                tensors.emplace_back(key + ".weight", noise(shape, ++seed));
                tensors.emplace_back(key + ".bias",
                                     noise({last == '+' ? shape.front() : shape.back()}, ++seed));
            } else {
                tensors.emplace_back(key, noise(shape, ++seed));
            }
        }
    }
    return tensors;
}

inline Rooted model(const Names &entries, int layers = 3)
{
    return Rooted(checkpointOf(tensorsOf(entries, layers)), {std::string(wholeFile)});
}

inline Plan planOf(const std::string &recipe, const Rooted &source, const CheckpointPtr &target)
{
    return makePlan({.recipe = parseRecipe(recipe), .sources = {{source.checkpoint()}}, .target = target});
}

/// Whether the suggestions fill every target tensor, without a doubt or an obstacle.
inline bool isCertain(const MatchResult &result)
{
    return result.unfilled.empty() && result.obstacles.empty() &&
           std::ranges::all_of(result.suggestions, &Suggestion::isSure);
}

/// "sure a + b", "doubtful a" or "missing".
inline std::string originOf(const MatchResult &result, const std::string &key)
{
    for (const Suggestion &suggestion : result.suggestions) {
        for (const FoundLink &link : suggestion.links) {
            if (link.to == key)
                return (link.isSure() ? "sure " : "doubtful ") + joinText(link.from, " + ");
        }
    }
    return "missing";
}

} // namespace tensorgraft::testing
