#pragma once

#include "core/match/shapes/conventions.h"
#include "core/match/shapes/link_view.h"

#include <unordered_set>

namespace tensorgraft::matching {

/// Tensors that both models fuse, and may fuse in different orders: gates, or scales and shifts.
class FusedBlocks {
public:
    explicit FusedBlocks(const ModelPair &models);

    /// For a one-to-one link whose ends are named differently. Follows names that give two orders of the same
    /// parts, and doubts the chain unless they give one.
    void mend(const LinkView &link, LayoutOps &chain) const;

    /// What the link's tensors seem to hold; null for most.
    const Conventions::Blocks *blocksOf(const LinkView &link) const;
    static Alternatives otherOrders(const LinkView &link, const Conventions::Blocks &blocks);

private:
    /// By side, the keys of the matrices whose outputs are halved before a neighbour takes them back.
    std::array<std::unordered_set<std::string_view>, 2> m_gated;
    /// By side, the keys of the matrices that make a norm's scales and shifts.
    std::array<std::unordered_set<std::string_view>, 2> m_inNorms;
};

} // namespace tensorgraft::matching
