#pragma once

#include "core/model/adapters/placement.h"

#include <map>
#include <set>

namespace tensorgraft {

/// What a model's names and shapes tell of its layers, without its code.
class LayerKinds {
public:
    /// The weights are by their names in memory, and outlive this.
    LayerKinds(const BaseWeights &weights, const Value &config);

    /// Whether it is surely the weight of a linear layer or a plain convolution, and not of a head.
    bool takesLora(const std::string &name) const;
    /// Whether such a matrix is [in, out].
    bool isTransposed(const std::string &name) const;
    /// Whether PEFT can keep a copy of the module: it has only a weight and a bias, and no other module's
    /// name ends like its own.
    bool canBeCopied(const std::string &module) const;

private:
    TensorPtr biasOf(const std::string &name) const;
    bool isPlainConvolution(const std::string &name) const;

    const BaseWeights &m_weights;
    bool m_hasGroups;
    Orientations m_layers;
    std::set<std::int64_t> m_outputCounts;
    std::set<std::string> m_notCopied;
};

/// The ends of a module's name that lack at least its first segment.
std::vector<std::string> endsOf(const std::string &module);

} // namespace tensorgraft
