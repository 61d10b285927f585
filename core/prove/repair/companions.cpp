#include "core/prove/repair/companions.h"

#include <algorithm>
#include <utility>

namespace tensorgraft::proving {
namespace {

/// Zeros for a layer that has no bias, beside the bias at that position among those that are joined.
OpStep padding(std::size_t axis, const char *side, std::int64_t size, std::size_t part)
{
    OpStep op = step("pad", {{"dim", axis}, {side, size}, {"with", 0}});
    op.when = "part == " + std::to_string(part);
    return op;
}

/// What is left of a tensor for a second weight of the layer, as of a class token and the registers.
Candidates endsOf(const Unit &source, std::size_t axis, const Unit &target)
{
    const std::int64_t size = target.count() / (source.count() / source.shape[axis]);
    Candidates all;
    for (const std::int64_t start : {std::int64_t{0}, source.shape[axis] - size}) {
        if (size > 0 && size < source.shape[axis])
            append(
                all,
                finished({{&source}, {slicing(axis, start, size)}, withSize(source.shape, axis, size), 0.15},
                         target));
    }
    return all;
}

} // namespace

Candidates Companions::kept(const Unit &unit) const
{
    Candidate own{0.9};
    for (const std::string &key : unit.keys) {
        const bool isBuffer = m_student.flow.graph.stored[m_student.uses.at(key)[0]].kind ==
                              compute::Graph::Stored::Kind::Buffer;
        // A parameter may be a frozen table of positions, which the teacher computes as it goes.
        const bool isTable = !isVector(unit) && m_layer.units.size() == 1 &&
                             (!m_layer.mixes || isOneOf(m_student.flow.node(m_layer.nodes[0]),
                                                        {"embedding", "index", "index_select"}));
        if (!isBuffer && !isTable)
            return {};
        own.cost = isBuffer ? own.cost : 3;
        own.ways[key] = {Way::Kind::Keep};
    }
    return {own};
}

/// The biases of the pattern's layers, treated as their weights are.
Candidates Companions::alongPattern(const Unit &target, const Pattern &pattern, const Unit &model,
                                    const Unit &itsMain) const
{
    Candidates all;
    for (std::size_t axis = 0; axis < model.shape.size(); ++axis) {
        if (model.shape[axis] != itsMain.shape[pattern.axis])
            continue;
        std::vector<const Unit *> parts;
        Steps pads;
        std::int64_t gap = 0;
        for (std::size_t i = 0; i < pattern.layers.size(); ++i) {
            const Unit *own = pattern.layers.size() == 1 ? &model : unitWith(model.role, *pattern.layers[i]);
            if (!own || own == pattern.mains[i]) {
                gap += pattern.mains[i]->shape[pattern.axis];
                continue;
            }
            if (gap > 0)
                pads.push_back(padding(axis, "before", std::exchange(gap, 0), parts.size()));
            parts.push_back(own);
        }
        if (parts.empty())
            continue;
        if (gap > 0)
            pads.push_back(padding(axis, "after", gap, parts.size() - 1));
        Route route = pattern.routeFor(parts, axis, pads);
        std::erase_if(route.ops, [&](const OpStep &op) { return parts.size() == 1 && op.name == "concat"; });
        append(all, finished(route, target));
        for (const Unit *other :
             pattern.layers.size() == 1 ? biasesLike(model) : std::vector<const Unit *>()) {
            Route sum = pattern.routeFor({&model, other}, axis, {step("combine", {{"operation", "add"}})});
            sum.cost = costOfSum();
            append(all, finished(sum, target));
        }
    }
    return all;
}

/// Only recurrent cells commonly have two biases.
double Companions::costOfSum() const
{
    return std::ranges::any_of(m_offers, [](const Offer &offer) { return offer.layer->isBlind; }) ? 0.1 : 0.7;
}

/// Those of the nearest other layers that could be added to this one, as a recurrent cell's two are.
std::vector<const Unit *> Companions::biasesLike(const Unit &bias) const
{
    constexpr std::size_t nearest = 6;
    constexpr std::size_t most = 2;
    std::vector<const Unit *> found;
    for (const Offer &offer : std::span(m_offers).first(std::min(nearest, m_offers.size()))) {
        for (const Unit &unit : std::span(offer.layer->units).subspan(1)) {
            if (offer.layer->mixes && unit.shape == bias.shape && unit.keys != bias.keys &&
                found.size() < most)
                found.push_back(&unit);
        }
    }
    return m_layer.mixes || m_layer.units.size() == 1 ? found : std::vector<const Unit *>();
}

/// Both biases of a recurrent cell are rows of one tensor on one side.
Candidates Companions::aroundRows(const Unit &target, const Unit &source) const
{
    Candidates all;
    for (std::int64_t row = 0; row < 2 && source.shape == Shape{2, target.count()}; ++row)
        append(
            all,
            finished(
                {{&source}, {slicing(0, row, 1)}, {1, target.count()}, row == int{m_layer.isBlind} ? 0 : 0.1},
                target));
    // Of a GRU's recurrent bias, only the last gate's need be there.
    if (m_layer.isBlind && target.shape == Shape{3 * source.count()} && source.shape.size() == 1)
        append(all, finished({{&source}, {step("pad", {{"before", 2 * source.count()}})}, target.shape, 0.1},
                             target));
    for (const Unit *other :
         target.shape == Shape{2, source.count()} ? biasesLike(source) : std::vector<const Unit *>())
        append(all, finished({{&source, other}, {step("stack", {{"dim", 0}})}, target.shape}, target));
    return all;
}

/// A transposed convolution has one for each channel, and a pixel shuffle one for each of its pixels too.
Candidates Companions::repeatedBias(const Unit &target, const Unit &source) const
{
    Candidates all;
    const std::int64_t times = target.count() / source.count();
    for (const bool each : {true, false}) {
        if (m_layer.mixes && times > 1 && source.shape.size() == 1)
            append(all, finished({{&source},
                                  {step("repeat", {{"times", times}, {"each", each}})},
                                  {times * source.count()},
                                  0.45},
                                 target));
    }
    return all;
}

/// A fused bias on one side, and on the other one for the queries and one for the values.
Candidates Companions::aroundKeyBias(const Unit &target, const Layer &layer) const
{
    Candidates all;
    for (const Unit &source : layer.units) {
        for (std::int64_t part = 0;
             part < 3 && source.shape == Shape{3 * target.count()} && m_layer.units.size() > 2; ++part)
            append(
                all,
                finished(
                    {{&source}, {slicing(0, part * target.count(), target.count())}, {target.count()}, 0.4},
                    target));
        for (const Unit &next : layer.units) {
            if (&source != &next && source.shape == next.shape && target.shape == Shape{3 * source.count()})
                append(all, finished({{&source, &next},
                                      {padding(0, "before", source.count(), 1), step("concat", {{"dim", 0}})},
                                      target.shape,
                                      &source < &next ? 0.1 : 0.4},
                                     target));
        }
    }
    return all;
}

Candidates Companions::forUnit(const Unit &target, const Pattern &pattern) const
{
    constexpr std::size_t nearest = 6;
    Candidates all = kept(target);
    bool hasOwn = false;
    bool followsPattern = false;
    for (std::size_t i = 0; i < pattern.layers.size(); ++i) {
        for (const Unit &source : pattern.layers[i]->units) {
            if (std::ranges::count(pattern.mains, &source) > 0)
                continue;
            hasOwn = true;
            append(all, aroundRows(target, source));
            append(all, !pattern.along && pattern.mains[i]->shape.size() > 2 ? repeatedBias(target, source)
                                                                             : Candidates());
            if (pattern.along && !followsPattern) {
                const Candidates along = alongPattern(target, pattern, source, *pattern.mains[i]);
                followsPattern = !along.empty() && pattern.layers.size() > 1;
                append(all, along);
            }
            append(all, finished(routeOf(source,
                                         (pattern.along ? 0.1 : 0) + (source.role == target.role ? 0 : 0.1)),
                                 target));
            for (const Unit *other : biasesLike(source))
                append(all, finished({{&source, other},
                                      {step("combine", {{"operation", "add"}})},
                                      source.shape,
                                      costOfSum()},
                                     target));
        }
        append(all, aroundKeyBias(target, *pattern.layers[i]));
        append(all, pattern.along && !m_layer.mixes ? endsOf(*pattern.mains[i], pattern.axis, target)
                                                    : Candidates());
    }
    for (const Offer &offer : std::span(m_offers).first(std::min(nearest, m_offers.size()))) {
        for (const Unit &source : offer.layer->units) {
            if (std::ranges::count(pattern.layers, offer.layer) > 0)
                continue;
            append(all, finished(routeOf(source, (hasOwn ? 1 : 0.3) + offer.cost / 4), target));
            append(all, m_layer.isBlind && !offer.layer->mixes ? aroundRows(target, source) : Candidates());
        }
    }
    // A bias that is added a little later is a layer of its own.
    for (const Offers *offers : {&m_offers, &m_derived}) {
        for (const Offer &offer : *offers) {
            constexpr NodeId farthest = 4;
            const Layer *before = pattern.layers.size() == 1 && !hasOwn ? pattern.layers[0] : nullptr;
            const NodeId apart = before ? offer.layer->nodes[0] - before->nodes.back() : 0;
            if (apart > 0 && !offer.layer->mixes && offer.layer->units.size() == 1 &&
                (offer.layer->input == before->output || (!before->mixes && apart <= farthest)))
                append(all, finished(routeOf(offer.layer->main(), m_layer.mixes ? 0.25 : 0.05), target));
        }
    }
    if (isVector(target))
        all.push_back(filled(target, 0, hasOwn ? 0.8 : 0.2));
    return all;
}

/// One bias that stands alone, for two.
Candidates Companions::sumsFor(const Pattern &whole) const
{
    const Unit &source = *whole.mains[0];
    if (m_layer.mixes || m_layer.units.size() > 1 || !whole.layers[0]->mixes ||
        &source == &whole.layers[0]->main())
        return {};
    Candidates all;
    for (const Unit *other : biasesLike(source))
        append(all, finished({{&source, other},
                              {step("combine", {{"operation", "add"}})},
                              source.shape,
                              whole.cost + costOfSum() - 0.2},
                             m_layer.main()));
    return all;
}

} // namespace tensorgraft::proving
