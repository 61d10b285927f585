#pragma once

#include "core/match/names/lexicon.h"
#include "core/match/structure/layer_tree.h"

namespace tensorgraft::matching {

/// The layers of both models, numbered alike, and the words of their names.
struct ModelPair {
    /// Of some tensors of each model, by side.
    ModelPair(const Rooted &from, const Rooted &to, const std::array<std::vector<Entry>, 2> &entries,
              const Context &context);

    const LayerTree &tree(Side side) const { return side == Source ? source : target; }

    LayerTree source;
    LayerTree target;
    Lexicon lexicon;
    /// By side.
    std::array<Rooted, 2> files;
};

} // namespace tensorgraft::matching
