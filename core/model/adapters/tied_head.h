#pragma once

#include "core/model/adapters/placement.h"

namespace tensorgraft {

/// A language model's output layer that is its embedding. An adapter can change one without the other.
struct TiedHead {
    std::string embedding;
    /// It need not be among the weights. Empty where its name is not known.
    std::string head;
    /// Whether the model still works with a weight for each.
    bool canUntie = false;
};

/// `prefix` starts the keys of the weights. `adapterHead` is what an adapter calls the head, or empty.
std::optional<TiedHead> findTiedHead(const BaseWeights &weights, const std::string &prefix,
                                     const ModelFolder &folder, const std::string &adapterHead);

} // namespace tensorgraft
