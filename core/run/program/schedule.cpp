#include "core/run/program/schedule.h"

#include "core/compute/module.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

using compute::DatumPtr;
using compute::GraphNode;
using compute::ValueId;

namespace {

/// Its inputs, and what decides whether it runs.
template <typename Action>
void forEachNeeded(const GraphNode &node, const Action &action)
{
    if (node.branch)
        action(node.branch->condition);
    node.forEachInput(action);
}

bool isTrue(const compute::Datum &condition, compute::Interpreter &interpreter)
{
    return interpreter.read(condition).bytes == std::vector{std::byte{1}};
}

} // namespace

Schedule::Schedule(const compute::Graph &graph) : m_graph(graph), m_lastUse(graph.values.size(), never)
{
    std::vector<bool> followsInputs(graph.values.size());
    for (const compute::Graph::Port &input : graph.inputs)
        followsInputs[input.value] = true;
    // For each value, the node that makes it, while that waits.
    std::vector<const GraphNode *> waiting(graph.values.size());
    const auto release = [&](ValueId needed) {
        std::vector<const GraphNode *> released;
        for (std::vector<ValueId> open = {needed}; !open.empty();) {
            const GraphNode *node = waiting[open.back()];
            open.pop_back();
            if (!node)
                continue;
            released.push_back(node);
            for (const ValueId result : node->results)
                waiting[result] = nullptr;
            forEachNeeded(*node, [&](ValueId input) { open.push_back(input); });
        }
        std::ranges::sort(released);
        m_order.insert(m_order.end(), released.begin(), released.end());
    };
    for (const GraphNode &node : graph.nodes) {
        bool follows = false;
        forEachNeeded(node, [&](ValueId input) { follows = follows || followsInputs[input]; });
        for (const ValueId result : node.results) {
            followsInputs[result] = follows;
            waiting[result] = follows ? nullptr : &node;
        }
        if (follows) {
            forEachNeeded(node, release);
            m_order.push_back(&node);
        }
    }
    for (const compute::Graph::Port &output : graph.outputs)
        release(output.value);

    for (std::int64_t step = 0; step < std::ssize(m_order); ++step)
        forEachNeeded(*m_order[step], [&](ValueId input) { m_lastUse[input] = step; });
    for (const compute::Graph::Port &output : graph.outputs)
        m_lastUse[output.value] = std::ssize(m_order);
}

std::vector<DatumPtr> Schedule::run(compute::Interpreter &interpreter,
                                    const std::function<DatumPtr(ValueId)> &given,
                                    const Context &context) const
{
    std::vector<DatumPtr> values(m_graph.values.size());
    const std::function<DatumPtr(ValueId)> valueOf = [&](ValueId id) {
        if (!values[id])
            values[id] = given(id);
        return values[id];
    };
    // A branch that is not taken may fail, so it is skipped. Its condition stands in for its results.
    std::vector<bool> isSkipped(values.size());
    const auto call = [&](const GraphNode &node) {
        const DatumPtr condition = node.branch ? valueOf(node.branch->condition) : nullptr;
        if (!condition ||
            (!isSkipped[node.branch->condition] && isTrue(*condition, interpreter) == node.branch->isTrue))
            return interpreter.call(node, valueOf);
        for (const ValueId result : node.results)
            isSkipped[result] = true;
        return std::vector(node.results.size(), condition);
    };
    for (std::int64_t step = 0; step < std::ssize(m_order); ++step) {
        context.throwIfStopped();
        const GraphNode &node = *m_order[step];
        try {
            std::vector<DatumPtr> results = call(node);
            for (std::size_t i = 0; i < results.size(); ++i)
                values[node.results[i]] = isRead(node.results[i]) ? std::move(results[i]) : nullptr;
        } catch (const compute::GpuOutOfMemory &) {
            throw;
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("{}{}: {}", node.op, node.module.empty() ? "" : " in " + node.module,
                                    error.what()));
        }
        forEachNeeded(node, [&](ValueId input) {
            if (m_lastUse[input] == step)
                values[input].reset();
        });
    }
    std::vector<DatumPtr> outputs;
    outputs.reserve(m_graph.outputs.size());
    for (const compute::Graph::Port &output : m_graph.outputs)
        outputs.push_back(valueOf(output.value));
    return outputs;
}

} // namespace tensorgraft
