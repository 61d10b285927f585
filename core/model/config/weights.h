#pragma once

#include "core/checkpoint/root.h"
#include "core/model/parts/composite.h"

namespace tensorgraft::config {

/// A weight as a config sees it: whole, however it is stored.
struct Weight {
    std::string key;
    TensorPtr tensor;
    bool isQuantised = false;

    // For an output's:
    /// The key of the weight that it is first of all made from, or empty.
    std::string source;
    /// Before the output's dtype was applied.
    TensorPtr uncast;
    /// The grid that a table of positions was resized to, where that was stated.
    Shape grid;
    /// With a target, which `source` is then of: the tensor that it is made from, and the config of that one.
    TensorPtr original;
    const Value *originalConfig = nullptr;

    /// The key as the library takes it, without wrappers and the base model's prefix; see nameWeights().
    std::string name;
    /// How a quantised one is stored; null where that is not known.
    const Composite *stored = nullptr;
};
using Weights = std::vector<Weight>;

/// For each part that was joined, the key of its weight.
using PartOwners = std::unordered_map<std::string, std::string>;

/// Puts each composite in the place of its parts. `root` is the start of its keys that the weights' lack.
PartOwners joinParts(Weights &weights, const std::vector<const Composite *> &composites,
                     std::string_view root);

/// Those inside the root, with relative keys.
Weights weightsOf(const Rooted &rooted, const Composites &composites, PartOwners *owners = nullptr);

/// Fills in the names, so that two spellings of a key which the library takes alike are one.
void nameWeights(Weights &before, Weights &after, const Value &config);

/// Whether two tensors hold the same values. Reads them up to the first difference.
bool haveSameValues(const TensorPtr &a, const TensorPtr &b, const Context &context);

} // namespace tensorgraft::config
