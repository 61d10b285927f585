#include "core/prove/trace/dataflow.h"

#include "core/compute/op_traits.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <span>
#include <unordered_set>

namespace tensorgraft::proving {
namespace {

/// Learnt queries, and a recurrent cell's first state, pass through whole layers before they meet an input.
bool isLayerOp(const GraphNode &node, bool takesConstant)
{
    return isNorm(node) || opName(node).starts_with("conv") || isOneOf(node, {"linear", "addmm"}) ||
           (takesConstant && isOneOf(node, {"matmul", "mm"}));
}

bool startsFromZeros(const Dataflow &flow, NodeId id)
{
    return std::ranges::any_of(flow.data[id],
                               [&](ValueId value) { return flow.isBlind[value] || flow.isZeros(value); });
}

/// Those of each `cond` and each switch.
std::vector<bool> conditionsOfBranches(const compute::Graph &graph, std::vector<bool> isWeighted)
{
    std::vector<bool> isCondition(graph.values.size());
    for (const GraphNode &node : graph.nodes) {
        const bool weighted =
            std::ranges::any_of(dataInputsOf(node), [&](ValueId value) -> bool { return isWeighted[value]; });
        for (const ValueId result : node.results)
            isWeighted[result] = weighted;
        const std::optional<ValueId> condition = valueArgument(node, "condition");
        if (condition && (node.op == compute::condOp || isSwitch(node, graph, isWeighted)))
            isCondition[*condition] = true;
    }
    // A view is watched at its origin.
    for (const GraphNode &node : graph.nodes | std::views::reverse) {
        if (node.results.size() == 1 && isCondition[node.results[0]] && keepsElements(node) &&
            !dataInputsOf(node).empty())
            isCondition[dataInputsOf(node).front()] = true;
    }
    return isCondition;
}

/// What a linear layer takes as its input, before any rearranging. A sum there is data even if weights alone
/// make it.
std::vector<bool> inputsOfLayers(const compute::Graph &graph)
{
    std::vector<bool> isInput(graph.values.size());
    for (const GraphNode &node : graph.nodes | std::views::reverse) {
        if (const auto input = valueArgument(node, "input"); input && isOneOf(node, {"linear"}))
            isInput[*input] = true;
        if (node.results.size() == 1 && isInput[node.results[0]] && keepsElements(node) &&
            !dataInputsOf(node).empty()) {
            isInput[node.results[0]] = false;
            isInput[dataInputsOf(node).front()] = true;
        }
    }
    return isInput;
}

} // namespace

Dataflow::Dataflow(compute::Graph code, std::vector<std::string> keys)
    : graph(std::move(code)), weightKeys(std::move(keys)), maker(graph.values.size(), -1),
      users(graph.values.size()), isActive(graph.values.size()), dependsOnWeights(graph.values.size()),
      isBlind(graph.values.size()), inputs(graph.nodes.size()), data(graph.nodes.size()),
      weightsAt(graph.nodes.size())
{
    std::vector<std::vector<std::size_t>> carried(graph.values.size());
    for (std::size_t i = 0; i < graph.stored.size(); ++i) {
        if (weightKeys[i].empty())
            continue;
        carried[graph.stored[i].value] = {i};
        dependsOnWeights[graph.stored[i].value] = true;
    }
    for (const compute::Graph::Port &input : graph.inputs)
        isActive[input.value] = true;
    std::set<ValueId> outputs;
    for (const compute::Graph::Port &output : graph.outputs)
        outputs.insert(output.value);
    // Only active values are watched, and which branch is taken must be known even when no input decides it.
    const std::vector<bool> isCondition = conditionsOfBranches(graph, dependsOnWeights);

    const std::vector<bool> isInput = inputsOfLayers(graph);
    for (NodeId id = 0; id < nodeCount(); ++id) {
        node(id).forEachInput([&](ValueId value) {
            if (!users[value].empty() && users[value].back() == id)
                return;
            users[value].push_back(id);
            inputs[id].push_back(value);
        });
        data[id] = dataInputsOf(node(id));
        cuts.push_back(cutsElements(node(id)));
        stacks.push_back(isOneOf(node(id), {"stack"}));
        std::vector<std::size_t> weights;
        std::set<std::size_t> seen;
        bool meetsData = false;
        bool isWeighted = false;
        bool takesConstant = false;
        for (const ValueId value : data[id]) {
            meetsData = meetsData || isActive[value];
            (dependsOnWeights[value] ? isWeighted : takesConstant) = true;
            std::ranges::copy_if(carried[value], std::back_inserter(weights),
                                 [&](std::size_t weight) { return seen.insert(weight).second; });
        }
        const bool isLayersInput =
            isOneOf(node(id), {"add"}) && node(id).results.size() == 1 && isInput[node(id).results[0]];
        const bool blind =
            meetsData ? std::ranges::all_of(data[id],
                                            [&](ValueId value) { return !isActive[value] || isBlind[value]; })
                      : takesConstant && !isLayersInput;
        const bool isReturned =
            std::ranges::any_of(node(id).results, [&](ValueId result) { return outputs.contains(result); });
        meetsData =
            meetsData ||
            (!weights.empty() && (isReturned || isLayersInput || isLayerOp(node(id), takesConstant))) ||
            (node(id).results.size() == 1 && isCondition[node(id).results[0]]);
        for (const ValueId result : node(id).results) {
            maker[result] = id;
            isActive[result] = meetsData;
            isBlind[result] = meetsData && blind && startsFromZeros(*this, id);
            dependsOnWeights[result] = isWeighted;
            if (!meetsData)
                carried[result] = weights;
        }
        if (meetsData)
            weightsAt[id] = std::move(weights);
    }
}

ValueId Dataflow::origin(ValueId value) const
{
    while (maker[value] >= 0 && keepsElements(node(maker[value])) && !data[maker[value]].empty())
        value = data[maker[value]].front();
    return value;
}

bool Dataflow::isZeros(ValueId value) const
{
    NodeId id = maker[origin(value)];
    while (id >= 0 && cutsElements(node(id)) && !data[id].empty())
        id = maker[origin(data[id][0])];
    return id >= 0 && isOneOf(node(id), {"zeros", "new_zeros", "zeros_like"});
}

std::optional<double> Dataflow::numberIn(const GraphNode &taker, std::string_view argument) const
{
    const std::optional<ValueId> value = valueArgument(taker, argument);
    if (value && numbers.contains(origin(*value)) && numbers.at(origin(*value)).size() == 1)
        return numbers.at(origin(*value))[0];
    const NodeId id = value ? maker[origin(*value)] : -1;
    if (id < 0)
        return numberArgument(taker, argument);
    return numberArgument(node(id), opName(node(id)) == "full" ? "fill_value" : "s");
}

std::vector<std::pair<ValueId, std::int64_t>> Dataflow::partsJoinedBy(NodeId id) const
{
    const Operand *tensors = isOneOf(node(id), {"cat", "concat"}) ? node(id).find("tensors") : nullptr;
    std::vector<std::pair<ValueId, std::int64_t>> parts;
    if (!tensors || node(id).results.empty())
        return parts;
    const Shape &whole = shapeOf(node(id).results[0]);
    tensors->forEachValue([&](ValueId part) {
        const Shape &own = shapeOf(part);
        if (const auto differing = std::ranges::mismatch(own, whole).in1;
            own.size() == whole.size() && differing != own.end() && *differing > 0)
            parts.emplace_back(part, *differing);
    });
    return parts;
}

void Dataflow::markAncestors(std::vector<bool> &values) const
{
    for (NodeId id = nodeCount(); id-- > 0;) {
        if (std::ranges::none_of(node(id).results, [&](ValueId result) -> bool { return values[result]; }))
            continue;
        for (const ValueId value : data[id])
            values[value] = true;
    }
}

void Dataflow::markExplained(std::vector<bool> &values) const
{
    std::vector<bool> isWhole = values;
    for (NodeId id = nodeCount(); id-- > 0;) {
        const std::vector<ValueId> &results = node(id).results;
        if (std::ranges::none_of(results, [&](ValueId result) -> bool { return values[result]; }))
            continue;
        const bool whole =
            std::ranges::all_of(results, [&](ValueId result) -> bool { return isWhole[result]; });
        const bool showsAll = cuts[id] ? whole && results.size() > 1 : isWhole[results[0]];
        for (const ValueId value : whole || !stacks[id] ? std::span(data[id]) : std::span<const ValueId>()) {
            values[value] = true;
            isWhole[value] = isWhole[value] || showsAll;
        }
    }
}

std::vector<NodeId> Dataflow::walk(std::vector<NodeId> start, Direction direction, std::size_t most,
                                   const std::function<bool(NodeId)> &passes) const
{
    std::unordered_set<NodeId> seen(start.begin(), start.end());
    const std::size_t given = start.size();
    const auto add = [&](NodeId id) {
        if (id >= 0 && start.size() < given + most && seen.insert(id).second)
            start.push_back(id);
    };
    for (std::size_t at = 0; at < start.size(); ++at) {
        const NodeId id = start[at];
        if (at >= given && !passes(id))
            continue;
        if (direction == Direction::Upstream) {
            for (const ValueId value : data[id])
                add(maker[value]);
        } else {
            for (const ValueId result : node(id).results)
                std::ranges::for_each(users[result], add);
        }
    }
    start.erase(start.begin(), start.begin() + static_cast<std::ptrdiff_t>(given));
    return start;
}

} // namespace tensorgraft::proving
