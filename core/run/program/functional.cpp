// Views form trees over the values that own memory. A write gives its target a new value, and from that makes
// new values for the target's bases. Any other view of that tree is taken afresh when it is next read. Most
// of these nodes are never needed, and go with the dead ones.

#include "core/run/program/functional.h"

#include "core/compute/compute.h"
#include "core/run/program/sharing.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>
#include <utility>

namespace tensorgraft {
namespace {

using compute::Graph;
using compute::GraphNode;
using compute::GraphValue;
using compute::Operand;
using compute::OpTraits;
using compute::ValueId;

/// Stands for a value that cannot be told, and is an error only if an output needs it.
constexpr std::string_view unclearOp = "tensorgraft.unclear.default";
constexpr std::size_t maxValues = 1 << 23;

bool isAssertion(std::string_view op)
{
    const std::string_view name = compute::baseNameOf(op);
    return op.starts_with("profiler.") ||
           (op.starts_with("aten.") &&
            (name.starts_with("_assert") || name.starts_with("sym_constrain_range")));
}

/// In place, these change only how a tensor is seen.
bool changesOnlyTheView(std::string_view name)
{
    constexpr std::string_view names[] = {"squeeze_",  "unsqueeze_", "t_",
                                          "swapaxes_", "swapdims_",  "detach_"};
    return std::ranges::count(names, name) > 0;
}

/// In place, these keep the dtype of `self`; otherwise they choose their own.
bool choosesItsDType(std::string_view name)
{
    constexpr std::string_view names[] = {"eq_", "ne_", "lt_", "le_", "gt_", "ge_", "not_equal_"};
    return std::ranges::count(names, name) > 0 || name.starts_with("logical_") || name.starts_with("less") ||
           name.starts_with("greater");
}

class Rewriter {
public:
    explicit Rewriter(Graph &graph)
        : m_graph(graph), m_tracks(graph.values.size()), m_branches(graph.values.size())
    {
        for (const GraphNode &node : graph.nodes) {
            for (const ValueId result : node.results)
                m_branches[result] = node.branch;
        }
        for (ValueId id = 0; id < std::ssize(m_tracks); ++id)
            m_tracks[id].tensor = m_tracks[id].root = m_tracks[id].current = id;
    }

    void run()
    {
        for (GraphNode &node : std::exchange(m_graph.nodes, {})) {
            if (isAssertion(node.op))
                continue;
            if (node.op == "aten.transpose_.default")
                node.op = "aten.transpose.int";
            else if (changesOnlyTheView(compute::baseNameOf(node.op)))
                node.op.erase(node.op.rfind('.') - 1, 1);
            const OpTraits &traits = traitsOf(node);
            if (traits.written.empty())
                addReading(node, traits);
            else
                addWriting(node, traits);
        }
        for (Graph::Port &output : m_graph.outputs)
            output.value = latest(output.value);
    }

private:
    /// What is known of a value of the graph as it was given.
    struct Track {
        /// Itself, or for the result of a write, the target.
        ValueId tensor = 0;
        /// The owner of its memory.
        ValueId root = 0;
        /// The value that has its elements as they were after `writes` writes to the root's memory.
        ValueId current = 0;
        int writes = 0;
        Sharing sharing;
        /// For a view: it is that result of that node of the new graph.
        std::size_t node = 0;
        std::size_t result = 0;
    };

    const OpTraits &traitsOf(const GraphNode &node)
    {
        try {
            if (!m_traits.contains(node.op))
                m_traits.emplace(node.op, compute::traitsOf(node.op));
        } catch (const Error &error) {
            throw Error(node.module.empty() ? error.what()
                                            : fmt::format("in {}, {}", node.module, error.what()));
        }
        return m_traits.at(node.op);
    }

    void update(Operand &operand)
    {
        if (operand.kind == Operand::Kind::Value)
            operand.integer = latest(static_cast<ValueId>(operand.integer));
        for (Operand &item : operand.items)
            update(item);
    }

    void add(GraphNode node)
    {
        for (GraphNode::Argument &argument : node.arguments)
            update(argument.operand);
        m_graph.nodes.push_back(std::move(node));
    }

    void addReading(const GraphNode &node, const OpTraits &traits)
    {
        add(node);
        for (std::size_t i = 0; i < node.results.size(); ++i) {
            Sharing sharing = sharingOf(node, i, traits, m_graph.values);
            if (sharing.kind == Sharing::Kind::None)
                continue;
            sharing.base = m_tracks[sharing.base].tensor;
            const ValueId root = m_tracks[sharing.base].root;
            const ValueId id = node.results[i];
            m_tracks[id] = {id, root, id, m_tracks[root].writes, sharing, m_graph.nodes.size() - 1, i};
        }
    }

    void addWriting(const GraphNode &node, const OpTraits &traits)
    {
        add(node);
        if (twinGivesTheSame(node, traits))
            m_graph.nodes.back().op = traits.functionalTwin;
        // Autocast passes over ops in place, and not over their twins.
        m_graph.nodes.back().autocast.reset();
        for (const std::string &name : traits.written) {
            const Operand *target = node.find(name);
            if (!target)
                continue;
            const auto index = std::ranges::find(traits.shared, name) - traits.shared.begin();
            const bool isReturned = target->kind == Operand::Kind::Value &&
                                    index < std::ssize(node.results) &&
                                    traits.shared.size() == node.results.size();
            target->forEachValue([&](ValueId id) {
                write(id, isReturned ? node.results[index] : unclear(id, node), node);
                if (isReturned)
                    m_tracks[node.results[index]].tensor = m_tracks[id].tensor;
            });
        }
    }

    /// So that a model with `x += y` has the same graph as one with `x = x + y`.
    bool twinGivesTheSame(const GraphNode &node, const OpTraits &traits) const
    {
        if (traits.functionalTwin.empty() || node.results.size() != 1 ||
            choosesItsDType(compute::baseNameOf(node.op)))
            return false;
        const DType dtype = m_graph.values[node.results[0]].dtype;
        bool isPromoted = !isFloating(dtype);
        node.forEachInput([&](ValueId id) {
            const GraphValue &input = m_graph.values[id];
            isPromoted = isPromoted || (input.isTensor && isFloating(input.dtype) && input.dtype != dtype);
        });
        return !isPromoted;
    }

    ValueId newValueLike(ValueId id)
    {
        if (m_graph.values.size() >= maxValues)
            throw Error(
                fmt::format("without its writes in place, its graph has more than {} values", maxValues));
        GraphValue value = m_graph.values[id];
        value.name += fmt::format("'{}", m_graph.values.size());
        m_graph.values.push_back(std::move(value));
        return static_cast<ValueId>(m_graph.values.size() - 1);
    }

    /// For a node whose inputs are those of the new graph.
    ValueId addLike(ValueId id, std::string_view op, std::vector<GraphNode::Argument> arguments,
                    const GraphNode &cause)
    {
        GraphNode node{std::string(op), std::move(arguments),     {newValueLike(id)},
                       cause.module,    cause.isWithoutGradients, {},
                       cause.branch};
        m_graph.nodes.push_back(std::move(node));
        return m_graph.nodes.back().results[0];
    }

    ValueId unclear(ValueId like, const GraphNode &cause)
    {
        return addLike(like, unclearOp, {{"op", {Operand::Kind::Text, 0, 0, cause.op}}}, cause);
    }

    /// The node that makes a view, taking the present value of its base.
    GraphNode viewNodeOf(const Track &view) const
    {
        GraphNode node = m_graph.nodes[view.node];
        const auto isBase = [](const GraphNode::Argument &one) {
            return one.name == "self" || one.name == "tensors";
        };
        const auto named = std::ranges::find_if(node.arguments, isBase);
        Operand &base = (named == node.arguments.end() ? node.arguments.front() : *named).operand;
        (view.result < base.items.size() ? base.items[view.result] : base) =
            Operand::of(m_tracks[view.sharing.base].current);
        return node;
    }

    ValueId latest(ValueId id)
    {
        id = m_tracks[id].tensor;
        const int writes = m_tracks[m_tracks[id].root].writes;
        std::vector<ValueId> stale;
        for (ValueId view = id; m_tracks[view].writes != writes; view = m_tracks[view].sharing.base)
            stale.push_back(view);
        for (; !stale.empty(); stale.pop_back()) {
            Track &view = m_tracks[stale.back()];
            GraphNode node = viewNodeOf(view);
            view.writes = writes;
            if (view.sharing.kind == Sharing::Kind::Unclear && !isCertainlyAView(node)) {
                view.current = unclear(stale.back(), node);
                continue;
            }
            for (ValueId &result : node.results)
                result = newValueLike(result);
            view.current = node.results[view.result];
            m_graph.nodes.push_back(std::move(node));
        }
        return m_tracks[id].current;
    }

    /// It can be taken again, although nothing can be written through it.
    static bool isCertainlyAView(const GraphNode &node)
    {
        const std::string_view name = compute::baseNameOf(node.op);
        return name.starts_with("expand") || name.starts_with("broadcast_") || name == "unfold";
    }

    void write(ValueId target, ValueId value, const GraphNode &cause)
    {
        target = m_tracks[target].tensor;
        if (m_branches[m_tracks[target].root] != cause.branch)
            throw Error(
                fmt::format("a branch of torch.cond changes a tensor from outside it, by {}", cause.op));
        latest(target);
        const int writes = m_tracks[m_tracks[target].root].writes + 1;
        while (true) {
            Track &track = m_tracks[target];
            track.current = value;
            track.writes = writes;
            if (target == track.root)
                return;
            value = baseAfterWrite(track, cause);
            target = track.sharing.base;
        }
    }

    ValueId baseAfterWrite(const Track &view, const GraphNode &cause)
    {
        const ValueId base = view.sharing.base;
        GraphNode node = viewNodeOf(view);
        if (view.sharing.kind == Sharing::Kind::Same)
            return view.current;
        if (view.sharing.kind == Sharing::Kind::Unclear)
            return unclear(base, node);
        if (view.sharing.kind == Sharing::Kind::Reshaped) {
            Operand sizes{Operand::Kind::List};
            for (const std::int64_t size : m_graph.values[base].shape)
                sizes.items.push_back(Operand::whole(size));
            if (std::ranges::count(m_graph.values[base].shape, -1) <= 1)
                return addLike(base, "aten.reshape.default",
                               {{"self", Operand::of(view.current)}, {"shape", sizes}}, cause);
            return addLike(
                base, "aten.reshape_as.default",
                {{"self", Operand::of(view.current)}, {"other", Operand::of(m_tracks[base].current)}}, cause);
        }
        node.arguments.push_back({"view", {Operand::Kind::Text, 0, 0, node.op}});
        node.arguments.push_back({"result", Operand::whole(static_cast<std::int64_t>(view.result))});
        node.arguments.push_back({"written", Operand::of(view.current)});
        return addLike(base, compute::writeThroughOp, std::move(node.arguments), cause);
    }

    Graph &m_graph;
    std::vector<Track> m_tracks;
    /// Where each value is made.
    std::vector<std::optional<GraphNode::Branch>> m_branches;
    std::unordered_map<std::string, OpTraits> m_traits;
};

DType widened(DType dtype)
{
    return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32
           : dtype == DType::Complex32                         ? DType::Complex64
                                                               : dtype;
}

} // namespace

void makeFunctional(Graph &graph)
{
    Rewriter(graph).run();
    removeDeadNodes(graph);
    if (const auto node = std::ranges::find(graph.nodes, unclearOp, &GraphNode::op);
        node != graph.nodes.end()) {
        throw Error(fmt::format("{} writes in place through {}, whose effect on other tensors the graph does "
                                "not tell; save the program after its run_decompositions()",
                                node->module.empty() ? "the model" : node->module,
                                node->arguments[0].operand.text));
    }
}

void putInEvaluationMode(Graph &graph)
{
    for (GraphNode &node : graph.nodes) {
        // Without running statistics, a norm is told that it trains in either mode.
        const Operand *statistics = node.find("running_mean");
        if (node.op.find("_norm") != std::string::npos &&
            (!statistics || statistics->kind == Operand::Kind::None))
            continue;
        for (auto &[name, operand] : node.arguments) {
            if (name == "train" || name == "training" || name == "use_input_stats")
                operand = {Operand::Kind::Bool};
            else if (name == "dropout_p")
                operand = Operand::number(0);
        }
    }
}

void removeDeadNodes(Graph &graph)
{
    std::vector<bool> isNeeded(graph.values.size());
    for (const Graph::Port &output : graph.outputs)
        isNeeded[output.value] = true;
    const auto isLive = [&](const GraphNode &node) {
        return std::ranges::any_of(node.results, [&](ValueId id) { return isNeeded[id]; });
    };
    for (const GraphNode &node : std::views::reverse(graph.nodes)) {
        if (isLive(node))
            node.forEachInput([&](ValueId id) { isNeeded[id] = true; });
    }
    std::erase_if(graph.nodes, std::not_fn(isLive));
}

void widenToFloat32(Graph &graph)
{
    for (GraphNode &node : graph.nodes) {
        node.autocast.reset();
        // The bits of a value that is seen as another dtype would change their meaning.
        if (node.op == "aten.view.dtype") {
            const auto check = [&](ValueId id) {
                if (widened(graph.values[id].dtype) != graph.values[id].dtype)
                    throw Error("its graph works on the bits of 16-bit floats, so it cannot run in float32");
            };
            node.forEachInput(check);
            std::ranges::for_each(node.results, check);
        }
        for (auto &[name, operand] : node.arguments) {
            if (operand.kind == Operand::Kind::DType)
                operand.integer = static_cast<std::int64_t>(widened(static_cast<DType>(operand.integer)));
            else if (name == "half_to_float")
                operand.integer = 0;
        }
    }
    for (GraphValue &value : graph.values)
        value.dtype = widened(value.dtype);
}

} // namespace tensorgraft
