#pragma once

#include "core/base/context.h"
#include "core/compute/interpreter.h"

namespace tensorgraft {

/// An order for the nodes of a functional graph that holds little at a time. What is made of weights alone
/// waits until it is needed, and each value is freed after its last use.
class Schedule {
public:
    /// The graph must outlive it.
    explicit Schedule(const compute::Graph &graph);

    /// One for each of the graph's outputs. `given` is asked, at most once each, for the inputs and stored
    /// values that are needed. An Error names the module and op that failed.
    std::vector<compute::DatumPtr> run(compute::Interpreter &interpreter,
                                       const std::function<compute::DatumPtr(compute::ValueId)> &given,
                                       const Context &context) const;

    bool isRead(compute::ValueId value) const { return m_lastUse[value] != never; }

private:
    static constexpr std::int64_t never = -1;

    const compute::Graph &m_graph;
    std::vector<const compute::GraphNode *> m_order;
    /// For each value: a position in the order, or one past it for an output.
    std::vector<std::int64_t> m_lastUse;
};

} // namespace tensorgraft
