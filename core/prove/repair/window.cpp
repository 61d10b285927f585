#include "core/prove/repair/window.h"

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

/// One model pads by itself what the other leaves to its convolution.
ValueId unpadded(ValueId input, const Dataflow &flow)
{
    const NodeId maker = input < 0 ? -1 : flow.maker[input];
    return maker >= 0 && isOneOf(flow.node(maker), {"pad", "constant_pad_nd"}) ? flow.data[maker][0] : input;
}

/// It only gathers the chosen experts' weights, long before they are used.
bool picksExperts(const Layer &layer, const Side &side)
{
    return isOneOf(side.flow.node(layer.nodes[0]), {"index", "index_select"}) && layer.input >= 0 &&
           side.flow.dependsOnWeights[layer.input];
}

} // namespace

Window::Window(const Alignment &alignment)
    : m_alignment(alignment),
      m_depths(alignment.teacher().layers.depths(
          alignment.teacher().flow, [](const Layer &) { return true; }, alignment.now().teacherSettled))
{
    for (const auto &[key, way] : alignment.ways())
        m_used.insert(way.from.begin(), way.from.end());
}

Offers Window::offersFor(const Layer &layer, int depth, std::size_t most) const
{
    const Side &teacher = m_alignment.teacher();
    const std::vector<bool> &settled = m_alignment.now().teacherSettled;
    Offers offers;
    for (const std::vector<Layer> *layers : {&teacher.layers.singles, &teacher.layers.bundles}) {
        std::ptrdiff_t behind =
            std::ranges::count_if(*layers, [&](const Layer &other) -> bool { return settled[other.output]; });
        int ahead = 0;
        for (const Layer &other : *layers) {
            const bool sharesInput =
                m_alignment.arePartners(unpadded(layer.input, m_alignment.student().flow),
                                        unpadded(other.input, teacher.flow)) ||
                (layer.isBlind && other.isBlind && !settled[other.output]);
            double cost = other.mixes == layer.mixes ? 0 : 0.4;
            const bool isStack =
                layer.main().shape.size() == 3 && layer.main().shape[0] == other.main().members();
            cost += isStack ? -0.3 : other.main().members() == layer.main().members() ? 0 : 0.1;
            if (!settled[other.output]) {
                const int apart = std::abs(depthOf(other, teacher.flow, m_depths) - depth);
                cost += (sharesInput ? 0
                                     : 0.4 + (picksExperts(layer, m_alignment.student()) ||
                                                      picksExperts(other, teacher)
                                                  ? 0.05
                                                  : 0.5) *
                                                 apart) +
                        0.02 * std::min(ahead++, 50);
            } else {
                // The rest of a fused layer is still to be had, and so is one that a model uses twice.
                --behind;
                cost += sharesInput || (layer.isBlind && behind < (other.isBlind ? 3 : 1))
                            ? 0.2
                            : (isUsed(other.main()) ? 1.5 : 0.8) + 0.15 * static_cast<double>(behind);
            }
            offers.push_back({&other, cost, sharesInput});
        }
    }
    std::ranges::stable_sort(offers, {}, &Offer::cost);
    std::set<std::vector<std::string>> seen;
    Offers distinct;
    for (const Offer &offer : offers) {
        if (distinct.size() < most && seen.insert(offer.layer->keys()).second)
            distinct.push_back(offer);
    }
    return distinct;
}

bool Window::hasUnusedFor(const Layer &layer) const
{
    return std::ranges::any_of(m_alignment.teacher().layers.singles, [&](const Layer &other) {
        return m_alignment.arePartners(layer.input, other.input) &&
               other.main().count() == layer.main().count() && !isUsed(other.main());
    });
}

std::vector<NodeId> Window::nextNodes(std::size_t most) const
{
    const Dataflow &flow = m_alignment.teacher().flow;
    std::vector<NodeId> nodes;
    for (NodeId id = 0; id < flow.nodeCount() && nodes.size() < most; ++id) {
        const auto isNear = [&](ValueId value) { return m_depths[value] == 0; };
        const auto isOpen = [&](ValueId value) {
            const ValueId first = m_alignment.trace().firstLike(value);
            return !m_alignment.now().teacherSettled[first >= 0 ? first : flow.origin(value)];
        };
        if (flow.isActiveNode(id) && std::ranges::all_of(flow.data[id], isNear) &&
            std::ranges::any_of(flow.node(id).results, isOpen))
            nodes.push_back(id);
    }
    return nodes;
}

} // namespace tensorgraft::proving
