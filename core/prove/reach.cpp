#include "core/prove/reach.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

/// The size of the axis that the node works along.
std::int64_t widthOf(const Dataflow &flow, const GraphNode &node)
{
    const std::optional<ValueId> input = valueArgument(node, "self");
    const auto rank = input ? std::ssize(flow.shapeOf(*input)) : 0;
    const auto dim = static_cast<std::int64_t>(numberArgument(node, "dim").value_or(-1));
    return dim < -rank || dim >= rank ? 0 : flow.shapeOf(*input)[(dim + rank) % rank];
}

/// What attention to a single key takes, and does not depend on.
std::vector<ValueId> idleInputsOf(const Dataflow &flow, NodeId id)
{
    const GraphNode &node = flow.node(id);
    if (const auto values = valueArgument(node, "value");
        values && valueArgument(node, "query") && valueArgument(node, "key")) {
        const Shape &shape = flow.shapeOf(*values);
        if (shape.size() > 1 && shape[shape.size() - 2] == 1)
            return {*valueArgument(node, "query"), *valueArgument(node, "key")};
    }
    return opName(node).ends_with("softmax") && widthOf(flow, node) == 1 ? flow.data[id]
                                                                         : std::vector<ValueId>();
}

} // namespace

Reach::Reach(const Side &side) : m_side(side) {}

Watcher Reach::watcher()
{
    const Dataflow &flow = m_side.flow;
    m_isSilent.assign(flow.graph.values.size(), false);
    m_isAllTrue = m_isSilent;
    return {[&flow](ValueId value) { return flow.origin(value) == value; },
            [this, &flow](ValueId value, const Shape &, std::span<const float> elements) {
                const bool isIndex = isInteger(flow.graph.values[value].dtype);
                m_isSilent[value] =
                    std::ranges::all_of(elements, [&](float x) { return x == 0 && !isIndex; });
                m_isAllTrue[value] =
                    flow.graph.values[value].dtype == DType::Bool && std::ranges::count(elements, 0) == 0;
                const NodeId maker = flow.maker[value];
                if (!isIndex || maker < 0 || !isRouting(flow.node(maker)) || !flow.dependsOnWeights[value])
                    return;
                for (const float index : elements)
                    m_choices[maker].insert(static_cast<std::int64_t>(index));
            }};
}

std::vector<ValueId> Reach::inputsThatMatter(NodeId id) const
{
    const Dataflow &flow = m_side.flow;
    const GraphNode &node = flow.node(id);
    std::vector<ValueId> inputs = flow.data[id];
    const auto without = [&](const char *argument) {
        std::erase(inputs, valueArgument(node, argument).value_or(-1));
    };
    if (const auto condition = valueArgument(node, opName(node) == "where" ? "condition" : "mask")) {
        if (!isHeard(*condition))
            without(opName(node) == "where" ? "self" : "value");
        if (m_isAllTrue[flow.origin(*condition)] && opName(node) == "where")
            without("other");
        // A stored switch is not watched, so either branch may be the idle one.
        if (!flow.isActive[flow.origin(*condition)] && isSwitch(node, flow.graph, flow.dependsOnWeights))
            return {};
    }
    // A matrix that multiplies zeros, such as a recurrent cell's first state, shows nothing.
    const auto carriesData = [&](ValueId value) {
        return flow.isActive[value] ? isHeard(value) : !flow.isBlind[node.results[0]];
    };
    if (flow.isActiveNode(id) && isOneOf(node, {"linear", "addmm", "matmul", "mm"}) &&
        !std::ranges::all_of(inputs, carriesData))
        std::erase_if(inputs, [&](ValueId value) { return flow.shapeOf(value).size() > 1; });
    for (const ValueId idle : idleInputsOf(flow, id))
        std::erase(inputs, idle);
    return inputs;
}

void Reach::confirm(const std::vector<ValueId> &values)
{
    const Dataflow &flow = m_side.flow;
    std::vector<bool> matters(flow.graph.values.size());
    for (const ValueId value : values)
        matters[value] = true;
    std::vector<NodeId> idle;
    for (NodeId id = flow.nodeCount(); id-- > 0;) {
        if (std::ranges::none_of(flow.node(id).results,
                                 [&](ValueId result) { return matters[result] && isHeard(result); }))
            continue;
        for (const ValueId value : inputsThatMatter(id))
            matters[value] = true;
        for (const ValueId value : idleInputsOf(flow, id)) {
            if (flow.maker[value] >= 0)
                idle.push_back(flow.maker[value]);
        }
    }
    // Queries and keys may share their tensor with the values.
    const auto passes = [&](NodeId id) {
        return flow.weightsAt[id].empty() || !mixesChannels(flow.node(id));
    };
    const std::vector<NodeId> direct = idle;
    std::erase_if(idle, std::not_fn(passes));
    idle = flow.walk(idle, Dataflow::Direction::Upstream, flow.graph.nodes.size(), passes);
    std::ranges::copy(direct, std::back_inserter(idle));
    for (const NodeId id : idle) {
        for (const std::size_t stored : flow.weightsAt[id])
            matters[flow.graph.stored[stored].value] = false;
    }
    for (std::size_t stored = 0; stored < flow.weightKeys.size(); ++stored) {
        if (matters[flow.graph.stored[stored].value] && !flow.weightKeys[stored].empty())
            m_reached.insert(flow.weightKeys[stored]);
    }
}

std::set<std::string> Reach::idleExperts() const
{
    const Dataflow &flow = m_side.flow;
    const std::vector<int> depths = m_side.layers.depths(flow, [](const Layer &) { return true; }, {});
    std::set<std::string> idle;
    const auto check = [&](const Layer &layer, const Unit &unit) {
        const bool isStacked = unit.members() == 1;
        if (isStacked && (layer.main().shape.size() != 3 || unit.shape.empty() || !layer.mixes ||
                          opName(flow.node(layer.nodes[0])).starts_with("conv")))
            return;
        const std::int64_t experts = isStacked ? unit.shape[0] : unit.members();
        // Its router is the last that does not come after it. The router's own layer adds one to its depth.
        const std::set<std::int64_t> *chosen = nullptr;
        for (const auto &[router, choices] : m_choices) {
            if (widthOf(flow, flow.node(router)) == experts &&
                depths[flow.node(router).results[0]] <= depthOf(layer, flow, depths) + 2)
                chosen = &choices;
        }
        for (std::int64_t expert = 0; chosen && expert < experts; ++expert) {
            if (!chosen->contains(expert))
                idle.insert(unit.keys[isStacked ? 0 : expert]);
        }
    };
    for (const std::vector<Layer> *layers : {&m_side.layers.singles, &m_side.layers.bundles}) {
        for (const Layer &layer : *layers)
            std::ranges::for_each(layer.units, [&](const Unit &unit) { check(layer, unit); });
    }
    return idle;
}

std::set<std::string> Reach::reached() const
{
    std::set<std::string> keys;
    std::ranges::set_difference(m_reached, idleExperts(), std::inserter(keys, keys.end()));
    return keys;
}

} // namespace tensorgraft::proving
