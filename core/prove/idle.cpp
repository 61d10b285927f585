#include "core/prove/idle.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

/// The kernel of a product with zeros.
std::optional<ValueId> idleKernelOf(const GraphNode &node, const Dataflow &flow)
{
    const auto [input, kernel] = isOneOf(node, {"linear"}) ? std::pair("input", "weight")
                                 : isOneOf(node, {"addmm"})
                                     ? std::pair("mat1", "mat2")
                                     : std::pair("self", isOneOf(node, {"mm"}) ? "mat2" : "other");
    const std::optional<ValueId> data = valueArgument(node, input);
    return isOneOf(node, {"linear", "addmm", "matmul", "mm"}) && data && flow.isZeros(*data)
               ? valueArgument(node, kernel)
               : std::nullopt;
}

/// Whether it is what a layer makes of zeros, and so the same at every position.
bool isBiasAlone(ValueId value, const Side &side)
{
    const Dataflow &flow = side.flow;
    const NodeId maker = flow.maker[flow.origin(value)];
    const int at = maker < 0 ? -1 : side.layers.at[maker];
    if (at < 0)
        return false;
    const Layer &layer = side.layers.singles[at];
    return idleKernelOf(flow.node(layer.nodes[0]), flow) &&
           std::ranges::all_of(std::span(layer.units).subspan(1), isVector);
}

std::vector<ValueId> inputsThatMatter(NodeId id, const Side &side)
{
    const Dataflow &flow = side.flow;
    const GraphNode &node = flow.node(id);
    std::vector<ValueId> inputs = flow.data[id];
    std::erase(inputs, idleKernelOf(node, flow).value_or(-1));
    if (const std::optional<ValueId> values = valueArgument(node, "value");
        values && valueArgument(node, "query") && isBiasAlone(*values, side))
        return {*values};
    if (!isOneOf(node, {"matmul", "bmm"}) || inputs.size() != 2 || !isBiasAlone(inputs[1], side))
        return inputs;
    const NodeId weigher = flow.maker[flow.origin(inputs[0])];
    return weigher >= 0 && isOneOf(flow.node(weigher), {"softmax", "_softmax"}) ? std::vector{inputs[1]}
                                                                                : inputs;
}

} // namespace

bool losesOutputs(const Layer &layer, const Dataflow &flow)
{
    constexpr std::size_t most = 16;
    const auto isOfChannels = [&](NodeId id) {
        const std::optional<Cut> cut = flow.cuts[id] && !flow.node(id).results.empty()
                                           ? cutOf(flow, flow.node(id).results[0])
                                           : std::nullopt;
        return cut && flow.shapeOf(flow.data[id][0]).size() == flow.shapeOf(layer.output).size() &&
               cut->axis == (opName(flow.node(layer.nodes[0])).starts_with("conv")
                                 ? 1
                                 : flow.shapeOf(layer.output).size() - 1);
    };
    const auto isUnused = [&](ValueId part) {
        return flow.users[part].empty() &&
               std::ranges::count(flow.graph.outputs, part, &compute::Graph::Port::value) == 0;
    };
    return layer.mixes && std::ranges::any_of(flow.walk({layer.nodes.back()}, Dataflow::Direction::Downstream,
                                                        most, isOfChannels),
                                              [&](NodeId id) {
                                                  return isOfChannels(id) &&
                                                         flow.users[flow.data[id][0]].size() == 1 &&
                                                         std::ranges::any_of(flow.node(id).results, isUnused);
                                              });
}

std::set<std::string> idleWeightsOf(const Side &student, const Ways &ways)
{
    const Dataflow &flow = student.flow;
    std::vector<bool> matters(flow.graph.values.size());
    for (const compute::Graph::Port &output : flow.graph.outputs)
        matters[output.value] = true;
    std::vector<bool> leadsToOutput = matters;
    flow.markAncestors(leadsToOutput);
    for (NodeId id = flow.nodeCount(); id-- > 0;) {
        if (std::ranges::none_of(flow.node(id).results,
                                 [&](ValueId result) -> bool { return matters[result]; }))
            continue;
        for (const ValueId value : inputsThatMatter(id, student))
            matters[value] = true;
    }
    std::set<std::string> idle;
    for (const auto &[key, uses] : student.uses) {
        const auto any = [&, &all = uses](const std::vector<bool> &marks) {
            return std::ranges::any_of(all,
                                       [&](std::size_t use) { return marks[flow.graph.stored[use].value]; });
        };
        if (any(leadsToOutput) && !any(matters))
            idle.insert(key);
    }
    for (const Layer &layer : student.layers.singles) {
        for (const std::string &key : losesOutputs(layer, flow) ? layer.keys() : std::vector<std::string>()) {
            if (ways.contains(key) && std::ranges::count(ways.at(key).ops, "concat", &OpStep::name) > 0)
                idle.insert(key);
        }
    }
    return idle;
}

} // namespace tensorgraft::proving
