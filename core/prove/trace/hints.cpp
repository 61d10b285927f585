#include "core/prove/trace/hints.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft::proving {
namespace {

/// Along the one axis where the parts differ from the whole.
Shape sizesOfParts(const Dataflow &flow, ValueId whole, const std::vector<ValueId> &parts)
{
    const Shape &shape = flow.shapeOf(whole);
    Shape sizes;
    for (const ValueId part : parts) {
        const Shape &own = flow.shapeOf(part);
        const auto differing = std::ranges::mismatch(own, shape).in1;
        if (own.size() == shape.size() && differing != own.end() && *differing > 0)
            sizes.push_back(*differing);
        // The parts lie along an axis of their own, which goes.
        if (own.size() + 1 == shape.size() && !own.empty())
            sizes.push_back(1);
    }
    return sizes;
}

void addCuts(Hints &hints, const Dataflow &flow, NodeId id)
{
    const GraphNode &node = flow.node(id);
    if (flow.data[id].empty() || node.results.empty())
        return;
    if (isOneOf(node, {"cat", "concat"}))
        hints.cuts.insert(sizesOfParts(flow, node.results[0], flow.data[id]));
    if (!cutsElements(node))
        return;
    std::vector<ValueId> parts;
    for (const NodeId user : flow.users[flow.data[id][0]]) {
        if (cutsElements(flow.node(user)))
            std::ranges::copy(flow.node(user).results, std::back_inserter(parts));
    }
    hints.cuts.insert(sizesOfParts(flow, flow.data[id][0], parts));
}

std::optional<double> factorOf(const Dataflow &flow, const GraphNode &node)
{
    if (const auto query = valueArgument(node, "query"); query && !flow.shapeOf(*query).empty())
        return numberArgument(node, "scale").value_or(1 / std::sqrt(flow.shapeOf(*query).back()));
    if (isOneOf(node, {"baddbmm"}))
        return numberArgument(node, "alpha");
    if (isOneOf(node, {"mul"}))
        return flow.numberIn(node, "other") ? flow.numberIn(node, "other") : flow.numberIn(node, "self");
    const std::optional<double> divisor =
        isOneOf(node, {"div"}) ? flow.numberIn(node, "other") : std::nullopt;
    return divisor ? std::optional(1 / *divisor) : std::nullopt;
}

} // namespace

void Hints::addShapesOf(const Hints &other)
{
    sizes.insert(other.sizes.begin(), other.sizes.end());
    cuts.insert(other.cuts.begin(), other.cuts.end());
    rotates = rotates || other.rotates;
    alternates = alternates || other.alternates;
}

Hints hintsAround(const Layer &layer, const Dataflow &flow, const Layers &layers,
                  Dataflow::Direction direction)
{
    const auto passes = [&](NodeId id) { return layers.at[id] < 0 || !layers.singles[layers.at[id]].mixes; };
    const bool isAfter = direction == Dataflow::Direction::Downstream;
    Hints hints;
    std::vector<NodeId> nodes = flow.walk({layer.nodes[0]}, direction, isAfter ? 64 : 24, passes);
    nodes.push_back(layer.nodes[0]);
    for (const NodeId id : nodes) {
        const GraphNode &node = flow.node(id);
        if (!flow.isActiveNode(id) || (isAfter && !passes(id) && id != layer.nodes[0]))
            continue;
        for (const ValueId result : node.results)
            std::ranges::copy_if(flow.shapeOf(result), std::inserter(hints.sizes, hints.sizes.end()),
                                 [](std::int64_t size) { return size > 1; });
        addCuts(hints, flow, id);
        hints.alternates = hints.alternates || (flow.cuts[id] && numberArgument(node, "step") == 2.0);
        if (const std::optional<double> factor = factorOf(flow, node);
            factor && std::isnormal(*factor) && *factor != 1)
            hints.factors.insert(*factor);
        hints.rotates =
            hints.rotates || isOneOf(node, {"neg", "stack", "cat", "view_as_complex", "roll", "flip"});
    }
    std::erase_if(hints.cuts, [](const Shape &sizes) { return sizes.size() < 2; });
    return hints;
}

} // namespace tensorgraft::proving
