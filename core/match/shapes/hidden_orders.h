#pragma once

#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

/// Differences between two models that leave every shape as it is, and that only their names suggest.
class HiddenOrders {
public:
    explicit HiddenOrders(const ModelPair &models);

    /// About the link that `ops` make of one role's tensors, in one instance of the pairing.
    Doubts doubtsAbout(const Pairing &pairing, std::size_t instance, const RolePair &pair,
                       const Steps &ops) const;

private:
    class Link;

    std::optional<Doubt> rotaryDoubt(const Link &link) const;

    /// For each of the vocabulary's orders, whether it can apply to the source and to the target.
    std::vector<std::array<bool, 2>> m_orderApplies;
    bool m_hasPositions = false;
    bool m_hasTokens = false;
};

} // namespace tensorgraft::matching
