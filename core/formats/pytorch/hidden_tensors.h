#pragma once

#include "core/formats/pytorch/tensor_finder.h"

#include <array>

namespace tensorgraft::pytorch {

/// Searches the objects that the tree does not open for weights. It looks at each object at most twice.
class HiddenTensors {
public:
    using Test = std::function<bool(const pickle::Object &)>;

    explicit HiddenTensors(TensorFinder &finder) : m_finder(finder) {}

    /// Whether a module's attribute holds a parameter, or an object with a tensor, as packed quantised
    /// weights are. A mere list or dict of tensors is a cache, which no state dict has. `isListed` ends a
    /// path.
    bool areInAttribute(const pickle::Object &attribute, const Test &isListed);
    /// Whether a tensor has others as attributes.
    bool areAttachedTo(const pickle::Object &tensor, const Test &isListed);

    /// Whether a search met this tensor inside an object.
    bool hasMet(const pickle::Object &tensor) const { return m_seen[1].contains(&tensor); }

private:
    bool search(const pickle::Object &start, bool startsInObject, const Test &isListed);

    TensorFinder &m_finder;
    /// Outside objects, and inside them.
    std::array<std::unordered_set<const pickle::Object *>, 2> m_seen;
};

} // namespace tensorgraft::pytorch
