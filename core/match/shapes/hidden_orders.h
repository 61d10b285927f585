#pragma once

#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

/// Differences between two models that leave every shape as it is, and that only their names suggest.
class HiddenOrders {
public:
    HiddenOrders(const LayerTree &source, const LayerTree &target);

    /// Empty when there is nothing to doubt.
    std::string doubtAbout(const Layer &from, const Layer &to) const;
    /// A linear layer that reads a flattened feature map sees the channels last in one framework and first in
    /// another. Where the shapes suggest one, reorders its inputs and says so.
    void mendFlattening(const Layer &from, const Layer &to, LayoutOps &chain) const;

private:
    std::string rotaryDoubt(const Layer &from, const Layer &to) const;

    const LayerTree &m_source;
    const LayerTree &m_target;
    /// For each of the vocabulary's orders, whether it can apply to the source and to the target.
    std::vector<std::pair<bool, bool>> m_orderApplies;
    bool m_hasPositions = false;
    bool m_hasTokens = false;
};

/// Like layers are paired in rising order. Where the shapes show that some run the other way, none is sure.
void doubtReversedBlocks(std::vector<Pairing> &pairings);

} // namespace tensorgraft::matching
