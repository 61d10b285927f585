#pragma once

#include "core/match/shapes/element_orders.h"
#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

bool isRotated(const std::string &word);
/// Which of query, key and value a layer holds, in its order.
Words projectionsOf(const Layer &layer);

/// The link that `ops` make of one role's tensors, in one instance of a pairing. Works out where its chain
/// can take another step.
class LinkView {
public:
    /// The stretches of the output axis, and where the chain has them in one tensor.
    struct Outputs {
        Seam seam;
        Numbers sizes;
        std::vector<bool> rotates;
    };

    LinkView(const Pairing &pairing, std::size_t instance, const RolePair &pair, Steps ops)
        : m_pairing(pairing), m_instance(instance), m_pair(pair), m_ops(std::move(ops))
    {
    }

    const Pairing &pairing() const { return m_pairing; }
    const RolePair &pair() const { return m_pair; }
    const Layer &first(Side side) const { return m_pairing.firstAt(side); }
    const Steps &ops() const { return m_ops; }

    /// As that end has them. A layer whose name says nothing is taken to hold the `assumed` projections.
    std::optional<Outputs> outputsAt(Side side, const Words &assumed) const;
    /// At whichever end shows them.
    std::optional<Outputs> outputs(const Words &assumed) const
    {
        const auto found = outputsAt(Source, assumed);
        return found ? found : outputsAt(Target, assumed);
    }
    /// Where a one-to-one link's outputs can be cut into so many blocks: several places if no layout shows
    /// them.
    std::vector<Seam> seamsFor(std::int64_t blocks) const;

private:
    Layers layersAt(Side side) const
    {
        return side == Source ? m_pairing.sourcesAt(m_instance) : m_pairing.targetsAt(m_instance);
    }
    const Tensor &tensorAt(Side side) const
    {
        return *(side == Source ? m_pair.from : m_pair.to).front()->tensor;
    }
    bool isStacked(Side side) const { return m_pairing.partsAt(side).front().size() < m_pairing.size(); }
    std::optional<Seam> seamAt(Side side) const;

    const Pairing &m_pairing;
    std::size_t m_instance;
    const RolePair &m_pair;
    Steps m_ops;
};

} // namespace tensorgraft::matching
