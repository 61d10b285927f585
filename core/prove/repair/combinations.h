#pragma once

#include "core/prove/repair/frontier.h"

namespace tensorgraft::proving {

/// Candidates that take more than one step at once, for where no single step gains a partner. Each list has
/// the cheapest first, and at most `most`.
class Combinations {
public:
    Combinations(Frontier &frontier, const Alignment &alignment)
        : m_frontier(frontier), m_alignment(alignment)
    {
    }

    /// For layers whose own values have no partner, such as a convolution whose bias comes later.
    Candidates together(std::size_t count, bool bundles, std::size_t most);
    /// Two layers that take the same part of two tensors, as those of one gate do.
    Candidates alike();
    /// The likeliest sources, for inputs in another order or at another scale.
    Candidates variants(const Pending &next, std::size_t bases, std::size_t most);
    /// Other sources for the suspects.
    Candidates chosenAgain(std::size_t most);
    /// Like branches that are joined may be in each other's places. That changes less than another order of
    /// the next layer's inputs would.
    Candidates exchangeAndNext();
    /// A revision that only the next layer shows, such as the order of attention's values.
    Candidates revisionAndNext(std::size_t most);
    /// The same for a layer that is not chosen, such as experts of which one model runs only some.
    Candidates reorderedAndNext(std::size_t most);
    /// A role and an order, or two orders.
    Candidates twoRevisions(std::size_t most);

private:
    Frontier &m_frontier;
    const Alignment &m_alignment;
};

} // namespace tensorgraft::proving
