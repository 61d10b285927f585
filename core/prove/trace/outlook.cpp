#include "core/prove/trace/outlook.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

using Marks = std::vector<std::string>;

const Layer *productAt(NodeId id, const Layers &layers)
{
    const Layer *layer = layers.at[id] < 0 ? nullptr : &layers.singles[layers.at[id]];
    return layer && layer->mixes && layer->nodes[0] == id ? layer : nullptr;
}

/// In the same words however it is written. None for what only moves or scales the value.
Marks marksOf(NodeId id, ValueId value, const Dataflow &flow)
{
    const GraphNode &node = flow.node(id);
    if (valueArgument(node, "query") == value)
        return {"left", "softmax", "left"};
    if (valueArgument(node, "key") == value)
        return {"right", "softmax", "left"};
    if (valueArgument(node, "query"))
        return valueArgument(node, "value") == value ? Marks{"right"} : Marks{"softmax", "left"};
    if (opName(node).ends_with("softmax"))
        return {"softmax"};
    if (isOneOf(node, {"bmm", "baddbmm", "matmul", "einsum"}))
        return {flow.data[id].back() == value ? "right" : "left"};
    if (isOneOf(node, {"add", "sub", "mul", "div"})) {
        const auto learnt = std::ranges::count_if(flow.data[id], [&](ValueId input) {
            return flow.isActive[input] && flow.dependsOnWeights[input];
        });
        return learnt > 1 ? Marks{std::string(opName(node))} : Marks();
    }
    return isPointwise(node) && !isOneOf(node, {"neg", "pow", "square"}) ? Marks{std::string(opName(node))}
                                                                         : Marks();
}

} // namespace

Outlook::Outlook(ValueId value, const Dataflow &flow, const Layers &layers)
{
    constexpr int mostNodes = 96;
    constexpr int farthest = 5;
    std::map<ValueId, int> distances = {{value, 0}};
    std::set<NodeId> waiting(flow.users[value].begin(), flow.users[value].end());
    const auto mark = [&](const std::string &name, int distance) {
        m_marks[name] = std::max(m_marks[name], 1.0 / (1 + distance));
    };
    for (int seen = 0; seen < mostNodes && !waiting.empty(); ++seen) {
        const NodeId id = waiting.extract(waiting.begin()).value();
        const auto input =
            std::ranges::find_if(flow.data[id], [&](ValueId one) { return distances.contains(one); });
        if (input == flow.data[id].end())
            continue;
        int distance = distances.at(*input);
        if (const Layer *next = productAt(id, layers)) {
            mark(fmt::format("{}", next->main().count()), distance);
            continue;
        }
        for (const std::string &name : marksOf(id, *input, flow))
            mark(name, distance++);
        for (const ValueId result : distance <= farthest ? flow.node(id).results : std::vector<ValueId>()) {
            distances[result] = distance;
            waiting.insert(flow.users[result].begin(), flow.users[result].end());
        }
    }
}

double Outlook::distanceTo(const Outlook &other) const
{
    double shared = 0;
    double all = 0;
    for (const auto &[name, weight] : m_marks) {
        shared += other.m_marks.contains(name) ? std::min(weight, other.m_marks.at(name)) : 0;
        all += weight;
    }
    for (const auto &[name, weight] : other.m_marks)
        all += weight;
    return all == 0 ? 0 : 1 - shared / (all - shared);
}

std::vector<int> heightsOf(const Dataflow &flow, const Layers &layers)
{
    std::vector<int> heights(flow.graph.values.size());
    for (NodeId id = flow.nodeCount(); id-- > 0;) {
        int height = 0;
        for (const ValueId result : flow.node(id).results)
            height = std::max(height, heights[result]);
        for (const ValueId value : flow.data[id])
            heights[value] = std::max(heights[value], height + (productAt(id, layers) ? 1 : 0));
    }
    return heights;
}

} // namespace tensorgraft::proving
