#pragma once

#include "core/model/config/mending.h"

namespace tensorgraft::config {

/// What became of a list of layers.
struct LayerMove {
    /// The start of its names, with the separator before the number; and for messages.
    std::string list;
    std::string shown;
    /// Those that speak of its keys, and those of them that state its depth.
    Sections keySections;
    Sections sections;
    /// It is one stage of several, and the config's lists count the stages.
    bool isStage = false;
    /// Its depth has a field of its own beside the encoder's.
    bool isDecoder = false;
    std::int64_t formerCount = 0;
    /// For each layer, the number that it had.
    std::vector<std::int64_t> origins;

    bool isRenumbered() const
    {
        std::int64_t at = 0;
        return std::ranges::any_of(origins, [&](std::int64_t origin) { return origin != at++; });
    }
    bool isMoved() const { return std::ssize(origins) != formerCount || isRenumbered(); }
};

/// Mends the fields that tell layers apart. Returns, for each former layer, what they said of it.
std::vector<std::string> followLayerFields(Mending &mending, const LayerMove &move);

/// Mends the fields that name layers: those whose outputs are taken, and lists of modules.
void followLayerReferences(Mending &mending, const LayerMove &move);

} // namespace tensorgraft::config
