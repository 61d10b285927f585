#pragma once

#include "core/prove/trace/terms.h"

namespace tensorgraft::proving {

/// One weight, or the like weights of experts, heads or shards in the order of their numbers.
struct Unit {
    std::vector<std::string> keys;
    /// Of each.
    Shape shape;
    /// The argument that it is given as or would be, such as "bias" or "running_var", or else the end of its
    /// key.
    std::string role;
    /// For one of a derived layer: what it is made of.
    std::optional<Term> term;
    /// What undoes the arithmetic that the code does to it before it is used.
    Steps undoing;

    std::int64_t members() const { return std::ssize(keys); }
    std::int64_t count() const { return elementCount(shape); }
};

/// At most one of its axes has more than one position.
bool isVector(const Unit &unit);

/// Weights that meet the data together.
struct Layer {
    /// Several where a product is followed by its bias, and for a bundle.
    std::vector<NodeId> nodes;
    /// The largest first.
    std::vector<Unit> units;
    /// False for one that treats each channel by itself.
    bool mixes = false;
    /// See Dataflow::isBlind.
    bool isBlind = false;
    /// Of the first unit, where the op tells it.
    std::optional<std::size_t> outputAxis;
    /// The active value that it takes, before any rearranging; -1 for none.
    ValueId input = -1;
    ValueId output = -1;

    const Unit &main() const { return units.front(); }
    /// Unit by unit.
    std::vector<std::string> keys() const;
};

bool isDepthwise(const Layer &layer);

struct Layers {
    /// `eachUse` gives a weight a layer wherever it is used; otherwise only the first use has one.
    Layers(const Dataflow &flow, const Rooted &weights, bool eachUse);

    /// In the graph's order.
    std::vector<Layer> singles;
    /// Parallel layers whose keys differ in one number, each as one.
    std::vector<Layer> bundles;
    /// For each node: its position in `singles`, or -1.
    std::vector<int> at;
    /// For each node: whether it is in a bundle of more than two.
    std::vector<bool> isBundled;

    /// For each value, the most layers that lie before it and count, after the last value that `isDone`.
    std::vector<int> depths(const Dataflow &flow, const std::function<bool(const Layer &)> &counts,
                            const std::vector<bool> &isDone) const;
};

/// How many counted layers lie before the layer's inputs.
int depthOf(const Layer &layer, const Dataflow &flow, const std::vector<int> &depths);

} // namespace tensorgraft::proving
