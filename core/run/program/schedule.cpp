#include "core/run/program/schedule.h"

#include "core/compute/module.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

using compute::DatumPtr;
using compute::GraphNode;
using compute::ValueId;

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
            node->forEachInput([&](ValueId input) { open.push_back(input); });
        }
        std::ranges::sort(released);
        m_order.insert(m_order.end(), released.begin(), released.end());
    };
    for (const GraphNode &node : graph.nodes) {
        bool follows = false;
        node.forEachInput([&](ValueId input) { follows = follows || followsInputs[input]; });
        for (const ValueId result : node.results) {
            followsInputs[result] = follows;
            waiting[result] = follows ? nullptr : &node;
        }
        if (follows) {
            node.forEachInput(release);
            m_order.push_back(&node);
        }
    }
    for (const compute::Graph::Port &output : graph.outputs)
        release(output.value);

    for (std::int64_t step = 0; step < std::ssize(m_order); ++step)
        m_order[step]->forEachInput([&](ValueId input) { m_lastUse[input] = step; });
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
    for (std::int64_t step = 0; step < std::ssize(m_order); ++step) {
        context.throwIfStopped();
        const GraphNode &node = *m_order[step];
        try {
            std::vector<DatumPtr> results = interpreter.call(node, valueOf);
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
        node.forEachInput([&](ValueId input) {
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
