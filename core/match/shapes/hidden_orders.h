#pragma once

#include "core/match/shapes/link_view.h"

namespace tensorgraft::matching {

/// Differences between two models that leave every shape as it is, and that only their names suggest.
class HiddenOrders {
public:
    explicit HiddenOrders(const ModelPair &models);

    Doubts doubtsAbout(const LinkView &link) const;
    /// Whether neither model has a table of positions.
    bool mayRotate() const { return !m_hasPositions; }

private:
    std::optional<Doubt> rotaryDoubt(const LinkView &link) const;

    /// For each of the vocabulary's orders, whether it can apply to the source and to the target.
    std::vector<std::array<bool, 2>> m_orderApplies;
    bool m_hasPositions = false;
    bool m_hasTokens = false;
};

} // namespace tensorgraft::matching
