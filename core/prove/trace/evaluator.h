#pragma once

#include "core/compute/interpreter.h"
#include "core/prove/trace/dataflow.h"
#include "core/tensor/tensor.h"

#include <deque>
#include <map>
#include <unordered_map>

namespace tensorgraft::proving {

using compute::Datum;
using compute::DatumPtr;

/// Other code in the place of one node.
struct Patch {
    /// The results of the last stand for the node's.
    std::vector<GraphNode> nodes;
    /// For nodes of another graph: the one value of theirs that they read, and ours that it stands for.
    std::optional<std::pair<ValueId, ValueId>> input;
};

std::vector<DatumPtr> runPatch(const Patch &patch, compute::Interpreter &interpreter,
                               const std::function<DatumPtr(ValueId)> &valueOf);

struct Change {
    /// For inputs and stored tensors. Each is cast to the graph's dtype.
    std::map<ValueId, TensorPtr> tensors;
    /// By the node's first result.
    std::map<ValueId, Patch> patches;

    void add(const Change &other);
};

/// Runs as much of a graph as the tensors given so far allow, and after a change only what that affects.
/// Weights are read when a node needs them. Beyond a budget, values are forgotten and computed again on
/// demand.
class Evaluator {
public:
    /// What a change leads to. It affects nothing until it is committed.
    struct Draft {
        Change change;
        /// All that is new or other. Null for what is not in memory.
        std::unordered_map<ValueId, DatumPtr> values;
        std::int64_t bytes = 0;
    };
    /// Sees each active value that is computed, in the graph's order.
    using Observer = std::function<void(ValueId, const Datum &)>;

    Evaluator(const Dataflow &flow, compute::Interpreter &interpreter, std::int64_t budget, Context context);

    /// Throws Error when a node fails.
    Draft attempt(Change change, const Observer &observer);
    void commit(Draft draft);
    /// As if these tensors had never been given. Returns all that is no longer known.
    std::vector<ValueId> withdraw(std::vector<ValueId> tensors);

    bool isKnown(ValueId value) const { return m_isKnown[value]; }
    /// Of a known value, with the draft if there is one.
    DatumPtr valueOf(ValueId value, Draft *draft = nullptr);

private:
    /// What is made of weights alone waits until a layer asks for it, so that it does not pile up.
    bool isDeferred(NodeId id) const;
    void addSpent(ValueId value, std::vector<ValueId> &spent) const;
    DatumPtr load(ValueId value, const TensorPtr &tensor);
    std::vector<DatumPtr> call(NodeId id, Draft *draft);
    void run(NodeId id, Draft &draft);
    void restore(ValueId value);
    void remember(ValueId value, DatumPtr datum);
    void forgetOldest();

    const Dataflow &m_flow;
    compute::Interpreter &m_interpreter;
    std::int64_t m_budget;
    Context m_context;

    Change m_given;
    bool m_hasStarted = false;
    std::vector<bool> m_isKnown;
    std::vector<bool> m_isOutput;
    std::vector<DatumPtr> m_values;
    std::deque<ValueId> m_byAge;
    std::int64_t m_bytes = 0;
};

} // namespace tensorgraft::proving
