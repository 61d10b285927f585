#pragma once

#include "core/match/evidence/link_method.h"
#include "core/match/shapes/layout_ops.h"
#include "core/match/structure/model_pair.h"

namespace tensorgraft::matching {

/// Layers of the source that correspond to layers of the target, layer by layer.
struct Pairing {
    /// For each part of a fusion, or for the one layer, its instances. Where one end has more instances
    /// than the other, they are stacked there.
    std::vector<Layers> from;
    std::vector<Layers> to;
    Evidence evidence;
    /// Without alternatives, which differ from link to link.
    Doubts doubts;
    /// What else one of its ends could be paired with, the likeliest first.
    std::vector<Pairing> rivals;

    /// The larger number of instances.
    std::size_t size() const { return std::max(from.front().size(), to.front().size()); }
    /// The parts at one end of the `i`th of those.
    Layers sourcesAt(std::size_t i) const { return at(from, i); }
    Layers targetsAt(std::size_t i) const { return at(to, i); }
    const std::vector<Layers> &partsAt(Side side) const { return side == Source ? from : to; }
    const Layer &firstAt(Side side) const { return *partsAt(side).front().front(); }
    /// How many instances are stacked into one tensor; 1 when none are.
    std::size_t stackSize() const { return size() / std::min(from.front().size(), to.front().size()); }
    /// Whether nothing is fused or stacked.
    bool isOneToOne() const { return from.size() == to.size() && stackSize() == 1; }
    bool unstacks() const { return to.front().size() > from.front().size(); }

private:
    Layers at(const std::vector<Layers> &parts, std::size_t i) const;
};

/// The tensors of one role at both ends of one instance.
struct RolePair {
    /// Empty for the main tensors.
    std::optional<Role> role;
    std::vector<const Member *> from;
    std::vector<const Member *> to;
    /// Empty when their shapes do not fit. It lives as long as the LayoutFinder.
    const std::vector<LayoutOps> *chains = nullptr;
};

/// Finds how the tensors of paired layers fit, and remembers it for the layers that are alike.
class LayoutFinder {
public:
    /// The main tensors first, then the other roles that both ends have.
    std::vector<RolePair> rolePairs(const Pairing &pairing, std::size_t instance);
    /// How unusual the pairing's shapes are; empty when some do not fit.
    std::optional<double> cost(const Pairing &pairing);

private:
    std::map<std::tuple<LinkEnd, LinkEnd, std::int64_t>, std::vector<LayoutOps>> m_known;
};

} // namespace tensorgraft::matching
