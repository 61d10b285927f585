#include "core/prove/trace/unrolling.h"

#include "core/prove/trace/op_kinds.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tensorgraft::proving {
namespace {

using Values = std::vector<ValueId>;

Values valuesIn(const GraphNode &node, std::string_view argument)
{
    Values values;
    if (const Operand *operand = node.find(argument))
        operand->forEachValue([&](ValueId value) { values.push_back(value); });
    return values;
}

std::int64_t settingOf(const GraphNode &node, std::string_view argument)
{
    const Operand *operand = node.find(argument);
    return operand ? operand->integer : 0;
}

struct State {
    ValueId hidden;
    /// An LSTM's, or -1.
    ValueId cell = -1;
};

/// Appends the nodes that do what one recurrent node does.
class Unroller {
public:
    Unroller(compute::Graph &graph, const GraphNode &node) : m_graph(graph), m_node(node) {}

    void unrollCell()
    {
        const Values before = valuesIn(m_node, "hx");
        const auto operand = [&](const char *name) {
            return m_node.find(name) ? *m_node.find(name) : Operand();
        };
        const State after =
            step(linear(*valueArgument(m_node, "input"), operand("w_ih"), operand("b_ih")),
                 {before.front(), isLstm() ? before.back() : -1}, operand("w_hh"), operand("b_hh"));
        finish({after.hidden, after.cell});
    }

    void unrollLayer()
    {
        const Values start = valuesIn(m_node, "hx");
        const Values weights = valuesIn(m_node, "params");
        const std::int64_t directions = settingOf(m_node, "bidirectional") + 1;
        const std::int64_t cells = settingOf(m_node, "num_layers") * directions;
        const std::size_t each = weights.size() / cells;
        ValueId sequence = *valueArgument(m_node, "input");
        Values passes;
        std::vector<State> last;
        for (std::int64_t at = 0; at < cells; ++at) {
            last.push_back({select(start.front(), 0, at), isLstm() ? select(start.back(), 0, at) : -1});
            const auto first = weights.begin() + static_cast<std::ptrdiff_t>(at * each);
            passes.push_back(pass(sequence, last.back(), {first, first + static_cast<std::ptrdiff_t>(each)},
                                  at % directions == 1));
            if (std::ssize(passes) == directions)
                sequence = joined("cat", std::exchange(passes, {}), 2);
        }
        Values hidden;
        Values memory;
        for (const State &state : last) {
            hidden.push_back(state.hidden);
            memory.push_back(state.cell);
        }
        finish({sequence, joined("stack", hidden, 0), isLstm() ? joined("stack", memory, 0) : -1});
    }

private:
    bool isLstm() const { return opName(m_node).starts_with("lstm"); }
    Shape shapeOf(ValueId value) const { return m_graph.values[value].shape; }

    Values add(std::string op, std::vector<GraphNode::Argument> arguments, const Shape &shape,
               std::int64_t count = 1)
    {
        Values results;
        for (std::int64_t i = 0; i < count; ++i) {
            results.push_back(static_cast<ValueId>(m_graph.values.size()));
            m_graph.values.push_back({.dtype = m_graph.values[m_node.results[0]].dtype, .shape = shape});
        }
        m_graph.nodes.push_back({std::move(op), std::move(arguments), results, m_node.module});
        return results;
    }
    ValueId unary(const std::string &name, ValueId x)
    {
        return add("aten." + name + ".default", {{"self", Operand::of(x)}}, shapeOf(x))[0];
    }
    ValueId binary(const std::string &name, ValueId a, ValueId b)
    {
        return add("aten." + name + ".Tensor", {{"self", Operand::of(a)}, {"other", Operand::of(b)}},
                   shapeOf(a))[0];
    }
    ValueId linear(ValueId x, const Operand &weight, const Operand &bias)
    {
        Shape shape = shapeOf(x);
        shape.back() = shapeOf(static_cast<ValueId>(weight.integer)).front();
        return add("aten.linear.default", {{"input", Operand::of(x)}, {"weight", weight}, {"bias", bias}},
                   shape)[0];
    }
    ValueId select(ValueId x, std::int64_t dim, std::int64_t index)
    {
        Shape shape = shapeOf(x);
        shape.erase(shape.begin() + dim);
        return add("aten.select.int",
                   {{"self", Operand::of(x)}, {"dim", Operand::whole(dim)}, {"index", Operand::whole(index)}},
                   shape)[0];
    }
    Values chunk(ValueId x, std::int64_t count)
    {
        Shape shape = shapeOf(x);
        shape.back() /= count;
        return add("aten.chunk.default",
                   {{"self", Operand::of(x)}, {"chunks", Operand::whole(count)}, {"dim", Operand::whole(-1)}},
                   shape, count);
    }
    ValueId joined(const std::string &name, const Values &parts, std::int64_t dim)
    {
        Operand list{Operand::Kind::List};
        std::ranges::transform(parts, std::back_inserter(list.items), Operand::of);
        Shape shape = shapeOf(parts.front());
        if (name == "stack")
            shape.insert(shape.begin() + dim, 1);
        shape[dim] *= std::ssize(parts);
        return add("aten." + name + ".default", {{"tensors", list}, {"dim", Operand::whole(dim)}}, shape)[0];
    }

    /// Each half is cut before the sum, so that a model with a layer for each gate finds partners too.
    State step(ValueId fromInput, const State &before, const Operand &weight, const Operand &bias)
    {
        const ValueId fromHidden = linear(before.hidden, weight, bias);
        if (opName(m_node).starts_with("rnn_"))
            return {unary(opName(m_node).starts_with("rnn_relu") ? "relu" : "tanh",
                          binary("add", fromInput, fromHidden))};
        const Values x = chunk(fromInput, isLstm() ? 4 : 3);
        const Values h = chunk(fromHidden, std::ssize(x));
        const auto gate = [&](const char *activation, std::size_t at) {
            return unary(activation, binary("add", x[at], h[at]));
        };
        const ValueId first = gate("sigmoid", 0);
        const ValueId second = gate("sigmoid", 1);
        if (!isLstm()) {
            const ValueId fresh = unary("tanh", binary("add", x[2], binary("mul", first, h[2])));
            return {binary("add", fresh, binary("mul", second, binary("sub", before.hidden, fresh)))};
        }
        const ValueId written = binary("mul", first, gate("tanh", 2));
        const ValueId cell = binary("add", written, binary("mul", second, before.cell));
        const ValueId open = gate("sigmoid", 3);
        return {binary("mul", open, unary("tanh", cell)), cell};
    }

    /// One direction of one layer. `weights` are two matrices, perhaps two biases, and perhaps a projection.
    ValueId pass(ValueId sequence, State &state, const Values &weights, bool isBackward)
    {
        const std::int64_t time = settingOf(m_node, "batch_first");
        const auto bias = [&](std::size_t at) {
            return weights.size() > 3 ? Operand::of(weights[at]) : Operand();
        };
        const ValueId fromInputs = linear(sequence, Operand::of(weights[0]), bias(2));
        Values hidden(shapeOf(sequence)[time]);
        for (std::int64_t done = 0; done < std::ssize(hidden); ++done) {
            const std::int64_t at = isBackward ? std::ssize(hidden) - 1 - done : done;
            state = step(select(fromInputs, time, at), state, Operand::of(weights[1]), bias(3));
            if (weights.size() % 2 == 1)
                state.hidden = linear(state.hidden, Operand::of(weights.back()), {});
            hidden[at] = state.hidden;
        }
        return joined("stack", hidden, time);
    }

    void finish(const Values &results)
    {
        for (std::size_t i = 0; i < m_node.results.size(); ++i)
            m_graph.nodes.push_back({"aten.alias.default",
                                     {{"self", Operand::of(results[i])}},
                                     {m_node.results[i]},
                                     m_node.module});
    }

    compute::Graph &m_graph;
    const GraphNode &m_node;
};

/// A graph comes from a file, so nothing about the node is taken on trust.
bool canUnroll(const compute::Graph &graph, const GraphNode &node, bool isCell)
{
    constexpr std::int64_t mostSteps = 4096;
    const auto haveRank = [&](const Values &values, std::size_t least, std::size_t most) {
        return !values.empty() && std::ranges::all_of(values, [&](ValueId value) {
            return graph.values[value].shape.size() >= least && graph.values[value].shape.size() <= most;
        });
    };
    const bool isLstm = opName(node).starts_with("lstm");
    const std::size_t rank = isCell ? 2 : 3;
    const std::optional<ValueId> input = valueArgument(node, "input");
    if (!input || !haveRank({*input}, rank, rank) || !haveRank(valuesIn(node, "hx"), rank, rank) ||
        node.results.size() != rank - (isLstm ? 0 : 1))
        return false;
    if (isCell)
        return valueArgument(node, "w_ih") && valueArgument(node, "w_hh") &&
               haveRank({*valueArgument(node, "w_ih"), *valueArgument(node, "w_hh")}, 2, 2);
    const Values weights = valuesIn(node, "params");
    const std::int64_t layers = settingOf(node, "num_layers");
    if (layers < 1 || layers > std::ssize(weights) || !haveRank(weights, 1, 2) ||
        std::ranges::any_of(std::array{"bidirectional", "batch_first"},
                            [&](const char *flag) { return (settingOf(node, flag) & ~1) != 0; }))
        return false;
    const std::int64_t cells = layers * (settingOf(node, "bidirectional") + 1);
    const std::int64_t steps = graph.values[*input].shape[settingOf(node, "batch_first")];
    return std::ssize(weights) >= 2 * cells && steps > 0 && steps <= mostSteps / cells;
}

} // namespace

void unrollRecurrences(compute::Graph &graph)
{
    for (GraphNode &node : std::exchange(graph.nodes, {})) {
        if (isOneOf(node, {"lstm", "gru", "rnn_tanh", "rnn_relu"}) && canUnroll(graph, node, false))
            Unroller(graph, node).unrollLayer();
        else if (isOneOf(node, {"lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}) &&
                 canUnroll(graph, node, true))
            Unroller(graph, node).unrollCell();
        else
            graph.nodes.push_back(std::move(node));
    }
}

} // namespace tensorgraft::proving
