#pragma once

#include "core/match/shapes/link_view.h"

#include <set>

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

    /// Whether a layer with that word in its name may hold gates.
    bool mayHoldGates(const Layer &layer, Side side, const std::string &word) const;

    /// By side and by module, the sizes of state that its matrices could be for.
    std::array<std::unordered_map<std::string_view, std::set<std::int64_t>>, 2> m_stateSizes;
    /// For each of the vocabulary's orders, whether it can apply to the source and to the target.
    std::vector<std::array<bool, 2>> m_orderApplies;
    bool m_hasPositions = false;
    bool m_hasTokens = false;
};

} // namespace tensorgraft::matching
