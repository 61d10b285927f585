#pragma once

#include "core/model/adapters/change.h"

#include <unordered_map>

namespace tensorgraft {

/// A base's weights by plain key. One that has no value is null.
using BaseWeights = std::unordered_map<std::string, TensorPtr>;

/// For each module, which ways round the matrices in it are.
class Orientations {
public:
    void add(const std::string &owner, bool isTransposed)
    {
        m_seen[owner] |= isTransposed ? transposed : plain;
    }

    /// Empty unless there are some, and all agree.
    std::optional<bool> areTransposedIn(const std::string &owner) const
    {
        const auto found = m_seen.find(owner);
        if (found == m_seen.end() || found->second == (plain | transposed))
            return std::nullopt;
        return found->second == transposed;
    }

private:
    static constexpr int plain = 1;
    static constexpr int transposed = 2;
    std::unordered_map<std::string, int> m_seen;
};

/// A bias tells which axis of a matrix has the outputs.
Orientations orientationsOfLayers(const BaseWeights &weights);

/// A key without its last segment.
std::string ownerOf(const std::string &key);
bool isInNumberedLayer(const std::string &owner);

struct PlacedModule {
    /// The weight that the module changes; empty when the base has none.
    std::string key;
    /// Its module has an obstacle where the base leaves open how it fits.
    ModuleChange change;
};

/// The key of a module's parameter among the weights, or empty.
using ParameterFinder = std::function<std::string(const AdaptedModule &, const std::string &parameter)>;

/// One for each module. PEFT takes the parameter and its orientation from the model's code, and here they
/// follow from the base's shapes.
std::vector<PlacedModule> placeModules(const std::vector<AdaptedModule> &modules, const BaseWeights &weights,
                                       const ParameterFinder &find);

} // namespace tensorgraft
