#pragma once

#include "core/match/shapes/pairing.h"

#include <set>

namespace tensorgraft::matching {

/// A linear layer that reads a flattened feature map sees the channels last in one framework and first in
/// another.
class Flattening {
public:
    explicit Flattening(const ModelPair &models);

    /// Where the shapes suggest such a layer, reorders its inputs, with a doubt.
    void mend(const Layer &from, const Layer &to, LayoutOps &chain) const;

private:
    /// What could feed a linear layer in one model.
    struct Feeders {
        explicit Feeders(const LayerTree &tree);

        /// The channels of the feature map that the layer takes flattened, or 0.
        std::int64_t channelsFor(const Layer &linear) const;

        bool isOrdered = false;
        /// Those with a matrix or a kernel, in the file's order.
        Layers layers;
        /// How many of them have each number of outputs.
        std::unordered_map<std::int64_t, int> outputs;
        std::set<std::int64_t, std::greater<>> channels;
    };

    Feeders m_source;
    Feeders m_target;
    /// Whether either is a graph that torch exported, with its channels first.
    bool m_isFromTorch;
};

} // namespace tensorgraft::matching
