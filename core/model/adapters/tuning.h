#pragma once

#include "core/checkpoint/root.h"
#include "core/model/adapters/loaded_names.h"
#include "core/model/adapters/tied_head.h"

// How a tuned model differs from its base.
namespace tensorgraft {

/// One network, with its tensors under their names in memory. It lacks derived buffers.
struct LoadedNetwork {
    /// Throws FileError for a pipeline, and for keys that no torch module has.
    LoadedNetwork(const Rooted &rooted, const ModelFolder &folder);

    std::string path;
    Value config;
    LoadedNames naming;
    /// In natural order.
    std::vector<std::string> names;
    BaseWeights weights;
    std::unordered_map<std::string, std::string> keys;
    std::optional<TiedHead> tie;

    /// Whether another name holds the same tensor.
    bool hasTwin(const std::string &name) const;
};

/// By the tuned model's names, the base's. One of the two may have a module around all that they share.
std::unordered_map<std::string, std::string> pairNames(const LoadedNetwork &base, const LoadedNetwork &tuned);

/// Whether `tuned` is other than `base` saved in its dtype.
bool hasChanged(const TensorPtr &base, const Tensor &tuned, const Context &context);

/// The fields that both configs have, that differ, and that may change what the model computes.
std::vector<std::string> changedFields(const Value &base, const Value &tuned);

} // namespace tensorgraft
