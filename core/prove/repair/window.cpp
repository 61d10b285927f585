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

bool isOneOfMany(const Layer &layer, const Side &side)
{
    return layer.main().members() > 1 || side.layers.isBundled[layer.nodes[0]];
}

} // namespace

Window::Window(const Alignment &alignment)
    : m_alignment(alignment),
      m_depths(alignment.teacher().layers.depths(
          alignment.teacher().flow, [](const Layer &) { return true; }, alignment.now().teacherSettled))
{
    for (const auto &[key, way] : alignment.ways())
        m_used.insert(way.from.begin(), way.from.end());
    const std::vector<bool> &settled = alignment.now().teacherSettled;
    for (const std::vector<Layer> *layers :
         {&alignment.teacher().layers.singles, &alignment.teacher().layers.bundles}) {
        std::ptrdiff_t behind =
            std::ranges::count_if(*layers, [&](const Layer &other) -> bool { return settled[other.output]; });
        std::ptrdiff_t ahead = 0;
        for (const Layer &other : *layers)
            m_between[&other] = settled[other.output] ? --behind : ahead++;
    }
}

Offer Window::offerOf(const Layer &layer, int depth, const Layer &other, NodeId start,
                      std::ptrdiff_t between) const
{
    const Side &teacher = m_alignment.teacher();
    const bool isSettled = m_alignment.now().teacherSettled[other.output];
    const bool sharesInput = m_alignment.arePartners(unpadded(layer.input, m_alignment.student().flow),
                                                     unpadded(other.input, teacher.flow)) ||
                             (layer.isBlind && other.isBlind && !isSettled);
    double cost = other.mixes == layer.mixes ? 0 : 0.4;
    const bool isStack = layer.main().shape.size() == 3 && layer.main().shape[0] == other.main().members();
    cost += isStack ? -0.3 : other.main().members() == layer.main().members() ? 0 : 0.1;
    // An expert beside the others is not the one that all tokens share.
    cost += isOneOfMany(layer, m_alignment.student()) == isOneOfMany(other, teacher) || isStack ? 0 : 0.12;
    cost += sharesInput || (layer.input < 0 && other.input < 0)
                ? 0.5 * m_alignment.likeness().misfit(layer, other)
                : 0;
    if (!isSettled) {
        const int apart = std::abs(depthOf({.nodes = {start}}, teacher.flow, m_depths) - depth);
        const bool picks = picksExperts(layer, m_alignment.student()) || picksExperts(other, teacher);
        cost += (sharesInput ? 0 : 0.4 + (picks ? 0.05 : 0.5) * apart) +
                0.02 * static_cast<double>(std::min<std::ptrdiff_t>(between, 50));
    } else {
        // The rest of a fused layer is still to be had, and so is one that a model uses twice.
        cost += sharesInput || (layer.isBlind && between < (other.isBlind ? 3 : 1))
                    ? 0.2
                    : (isUsed(other.main()) ? 1.5 : 0.8) + 0.15 * static_cast<double>(between);
    }
    return {&other, cost, sharesInput};
}

Offers Window::derivedOffersFor(const Layer &layer, int depth, std::size_t most) const
{
    constexpr double dearest = 4;
    // A fold must not make up for a norm of the student's own that was given a constant, and is wrong.
    const Side &student = m_alignment.student();
    const NodeId maker = layer.input < 0 ? -1 : student.flow.maker[layer.input];
    const Layer *before = maker < 0 || student.layers.at[maker] < 0
                              ? nullptr
                              : &student.layers.singles[student.layers.at[maker]];
    const bool hasOwnBefore =
        before && !before->mixes && std::ranges::any_of(m_alignment.waysOf(*before), [](const auto &entry) {
            return entry.second.kind == Way::Kind::Fill;
        });
    Offers offers;
    for (const DerivedLayer &derived : m_alignment.derivedLayers()) {
        const std::ptrdiff_t between = m_between.at(derived.base);
        Offer offer = offerOf(layer, depth, derived.layer, derived.start, between);
        const bool isPast = derived.start < derived.base->nodes[0] &&
                            (hasOwnBefore || m_alignment.arePartners(layer.input, derived.base->input));
        offer.cost += derived.cost;
        offer.derived = &derived;
        if (offer.cost < dearest && !isPast && derived.layer.mixes == layer.mixes)
            offers.push_back(offer);
    }
    std::ranges::stable_sort(offers, {}, &Offer::cost);
    std::unordered_set<std::string_view> seen;
    std::erase_if(offers, [&](const Offer &offer) {
        return seen.size() == most || !seen.insert(offer.derived->signature).second;
    });
    return offers;
}

Offers Window::offersFor(const Layer &layer, int depth, std::size_t most) const
{
    const Layers &theirs = m_alignment.teacher().layers;
    Offers offers;
    for (const std::vector<Layer> *layers : {&theirs.singles, &theirs.bundles}) {
        for (const Layer &other : *layers)
            offers.push_back(offerOf(layer, depth, other, other.nodes[0], m_between.at(&other)));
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
