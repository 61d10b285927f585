#pragma once

#include "core/model/config/mending.h"

namespace tensorgraft::config {

/// What became of a list of layers.
struct LayerMove {
    /// The start of its names, with the separator before the number; and for messages.
    std::string list;
    std::string shown;
    /// The same start as the keys have it.
    std::string keyStart;
    /// Those that speak of its keys, and those of them that state its depth.
    Sections keySections;
    Sections sections;
    /// It is one stage of several, and the config's lists count the stages.
    bool isStage = false;
    /// Its depth has a field of its own beside the encoder's.
    bool isDecoder = false;
    std::int64_t formerCount = 0;
    /// For each layer, the number that it had; -1 for one in which an adapter has no weights.
    std::vector<std::int64_t> origins;

    bool isRenumbered() const
    {
        std::int64_t at = 0;
        return std::ranges::any_of(origins,
                                   [&](std::int64_t origin) { return origin != at++ && origin >= 0; });
    }
    bool isMoved() const { return std::ssize(origins) != formerCount || isRenumbered(); }
    /// Those that a former layer now has.
    std::vector<std::int64_t> numbersOf(std::int64_t former) const
    {
        std::vector<std::int64_t> numbers;
        for (std::int64_t at = 0; at < std::ssize(origins); ++at) {
            if (origins[at] == former)
                numbers.push_back(at);
        }
        return numbers;
    }
};

/// Mends the fields that tell layers apart. Returns, for each former layer, what they said of it.
std::vector<std::string> followLayerFields(Mending &mending, const LayerMove &move);

/// Mends the fields that name the layers whose outputs are taken.
void followLayerReferences(Mending &mending, const LayerMove &move);
/// Mends the lists of modules, and the maps by module, such as those that are not quantised.
void followModuleNames(Mending &mending, const LayerMove &move);
/// After all moves: each of an adapter's modules must have kept its rank and alpha, as the library finds
/// them.
void checkModuleValues(Mending &mending);

} // namespace tensorgraft::config
