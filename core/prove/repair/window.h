#pragma once

#include "core/prove/repair/alignment.h"

namespace tensorgraft::proving {

/// One of the teacher's layers, as a source for one of the student's.
struct Offer {
    const Layer *layer;
    double cost;
    /// Whether both take the same values.
    bool sharesInput;
    /// Null for a layer that the teacher has.
    const DerivedLayer *derived = nullptr;
};

using Offers = std::vector<Offer>;

/// The teacher's layers around the place where it stops being settled. It holds until the next commit.
class Window {
public:
    explicit Window(const Alignment &alignment);

    /// For a layer with `depth` unchosen ones before it; the cheapest first.
    Offers offersFor(const Layer &layer, int depth, std::size_t most) const;
    Offers derivedOffersFor(const Layer &layer, int depth, std::size_t most) const;
    bool isUsed(const Unit &unit) const { return m_used.contains(unit.keys[0]); }
    /// Whether a layer of its size takes the same input in the teacher, and is not in use.
    bool hasUnusedFor(const Layer &layer) const;
    /// The first of the teacher's nodes that are not settled, as far as its next layers.
    std::vector<NodeId> nextNodes(std::size_t most) const;

private:
    /// `other` begins at the node `start`, and so many layers lie between it and the last that is settled.
    Offer offerOf(const Layer &layer, int depth, const Layer &other, NodeId start,
                  std::ptrdiff_t between) const;

    const Alignment &m_alignment;
    std::vector<int> m_depths;
    std::unordered_map<const Layer *, std::ptrdiff_t> m_between;
    std::unordered_set<std::string> m_used;
};

} // namespace tensorgraft::proving
