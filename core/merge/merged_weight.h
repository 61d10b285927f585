#pragma once

#include "core/merge/member.h"

namespace tensorgraft::merging {

/// One weight of the output, and how it is made. Keys are the recipe's.
struct MergedWeight {
    /// Where it is in a layer: its keys, cut.
    struct InLayer {
        std::size_t slice = 0;
        /// Whether the slice is the whole list.
        bool isWhole = false;
        std::vector<LayerKey> from;
        LayerKey to;
    };

    std::vector<std::string> from;
    /// Several where the models tie them.
    std::vector<std::string> to;
    std::vector<OpStep> ops;
    std::optional<InLayer> layer;
};

/// Rules for just these weights, with patterns for the layers, and then those that drop the members' other
/// keys.
void addRules(const std::vector<MergedWeight> &weights, const Members &members, Recipe &recipe);

} // namespace tensorgraft::merging
