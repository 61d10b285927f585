#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/pairing.h"

#include <set>

namespace tensorgraft::matching {

/// What the matrices that are not square show about those that are.
class SiblingLayouts {
public:
    SiblingLayouts(const ModelPair &models, LayoutFinder &layouts, const std::vector<Pairing> &pairings,
                   const TensorLinks &known, const Context &context);

    /// Among the chains, of which there are some, between the main tensors of those layers.
    LayoutOps choose(const Layer &from, const Layer &to, const std::vector<LayoutOps> &chains) const;
    /// Whether those chains differ in transposing a square matrix, and only the names of the leaves choose.
    bool restsOnNames(const Layer &from, const Layer &to, const std::vector<LayoutOps> &chains) const;

private:
    void observe(const Layer &from, const Layer &to, bool transposed);

    /// By block and both leaves: whether matrices are transposed.
    std::map<std::array<std::string_view, 3>, std::set<bool>> m_inBlock;
    std::set<std::string_view> m_unreliableLeaves;
};

} // namespace tensorgraft::matching
