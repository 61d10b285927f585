#include "core/prove/trace/terms.h"

#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/recipe/format_recipe.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::proving {
namespace {

/// Nobody would read a longer rule.
constexpr std::size_t mostSources = 8;
constexpr std::size_t mostOps = 24;

OpStep raising(double exponent)
{
    return step("power", {{"exponent", exponent}});
}

OpStep adding(double amount)
{
    return step("add", {{"amount", amount == std::round(amount) && std::abs(amount) < 1e9
                                       ? Value(static_cast<std::int64_t>(amount))
                                       : Value(amount)}});
}

/// The axes that an argument names, counted from the first. Empty when one of them is none.
Shape axesIn(const GraphNode &node, std::string_view argument, std::size_t rank)
{
    const Operand *given = node.find(argument);
    Shape axes;
    for (const Operand &item : !given                               ? std::vector<Operand>()
                               : given->kind == Operand::Kind::List ? given->items
                                                                    : std::vector{*given}) {
        const auto count = static_cast<std::int64_t>(rank);
        if (item.kind != Operand::Kind::Integer || item.integer < -count || item.integer >= count)
            return {};
        axes.push_back((item.integer + count) % count);
    }
    return axes;
}

std::optional<Term> moved(const Term &input, const GraphNode &node, const Shape &result)
{
    const std::optional<Shape> order = axisOrderOf(node, input.shape.size());
    return order && elementCount(result) == input.count()
               ? std::optional(input.permuted(*order).reshaped(result))
               : std::nullopt;
}

std::optional<Term> reduction(const Term &input, const GraphNode &node)
{
    const Shape axes = axesIn(node, "dim", input.shape.size());
    if (axes.empty())
        return std::nullopt;
    if (isOneOf(node, {"sum", "mean"}))
        return input.reduced(opName(node) == "sum" ? "sum" : "mean", axes);
    if (isOneOf(node, {"linalg_vector_norm"}) && numberArgument(node, "ord").value_or(2) == 2)
        return input.then(raising(2)).reduced("sum", axes).then(raising(0.5));
    if (!isOneOf(node, {"var", "std"}))
        return std::nullopt;
    Term variance =
        combined("subtract", input, input.reduced("mean", axes)).then(raising(2)).reduced("mean", axes);
    const Operand *unbiased = node.find("unbiased");
    const double lost =
        numberArgument(node, "correction").value_or(unbiased && unbiased->integer == 0 ? 0 : 1);
    const double count = static_cast<double>(input.count()) / static_cast<double>(variance.count());
    if (lost != 0)
        variance = variance.then(step("scale", {{"factor", count / (count - lost)}}));
    return opName(node) == "std" ? variance.then(raising(0.5)) : variance;
}

std::optional<Term> function(Term input, const GraphNode &node)
{
    static const std::map<std::string_view, Steps> functions = {
        {"neg", {{"negate"}}},
        {"exp", {{"exp"}}},
        {"log", {{"log"}}},
        {"sqrt", {raising(0.5)}},
        {"rsqrt", {raising(-0.5)}},
        {"square", {raising(2)}},
        {"reciprocal", {raising(-1)}},
        {"softplus", {{"exp"}, adding(1), {"log"}}},
        {"sigmoid", {{"negate"}, {"exp"}, adding(1), raising(-1)}},
        {"tanh",
         {step("scale", {{"factor", -2}}),
          {"exp"},
          adding(1),
          raising(-1),
          step("scale", {{"factor", 2}}),
          adding(-1)}},
        // Only a guard against dividing by zero passes the proof like this.
        {"clamp_min", {}},
        {"clamp", {}}};
    if (const std::optional<double> exponent = numberArgument(node, "exponent");
        exponent && opName(node) == "pow")
        return input.then(raising(*exponent));
    const auto found = functions.find(opName(node));
    if (found == functions.end())
        return std::nullopt;
    for (const OpStep &op : found->second)
        input = input.then(op);
    return input;
}

} // namespace

std::string Term::signature() const
{
    std::string text = joinText(from, "\n");
    for (const OpStep &op : ops)
        text += '\n' + formatOp(op) + op.when;
    return text;
}

bool Term::isLayoutOnly() const
{
    return std::ranges::all_of(ops,
                               [](const OpStep &op) { return op.name == "reshape" || op.name == "permute"; });
}

Term Term::then(OpStep op, Shape result) const
{
    Term next{from, ops, std::move(result)};
    next.ops.push_back(std::move(op));
    return next;
}

Term Term::reshaped(const Shape &wanted) const
{
    if (unshaped)
        return Term{from, {ops.begin(), ops.end() - 1}, *unshaped}.reshaped(wanted);
    if (wanted == shape)
        return *this;
    Term next = then(step("reshape", {{"shape", Value::listOf(wanted)}}), wanted);
    next.unshaped = shape;
    return next;
}

Term Term::permuted(const Shape &order) const
{
    Shape result;
    for (const std::int64_t axis : order)
        result.push_back(shape[axis]);
    if (order == Shape{1, 0} && !ops.empty() && ops.back().name == "permute" && ops.back().when.empty())
        return {from, {ops.begin(), ops.end() - 1}, result};
    return std::ranges::is_sorted(order) ? *this
                                         : then(step("permute", {{"order", Value::listOf(order)}}), result);
}

Term Term::sliced(std::size_t axis, std::int64_t start, std::int64_t size) const
{
    Shape result = shape;
    result[axis] = size;
    return result == shape
               ? *this
               : then(step("slice", {{"dim", axis}, {"start", start}, {"stop", start + size}}), result);
}

Term Term::reduced(const char *op, const Shape &axes) const
{
    Term next = *this;
    for (const std::int64_t axis : axes) {
        Shape result = next.shape;
        result[axis] = 1;
        if (result != next.shape)
            next = next.then(step(op, {{"dim", axis}, {"keepdim", true}}), result);
    }
    return next;
}

Term sideBySide(const std::vector<Term> &terms)
{
    Term all;
    for (const Term &term : terms)
        std::ranges::copy(term.from, std::back_inserter(all.from));
    const auto isEach = [](const OpStep &op) {
        return op.when.empty() && findOp(op.name).arity == Op::Arity::Each;
    };
    // What is done last to every one of them is said once.
    std::size_t shared = 0;
    const auto endsAlike = [&](const Term &term) {
        const auto back = static_cast<std::ptrdiff_t>(shared) + 1;
        return term.ops.size() > shared && isEach(term.ops.end()[-back]) &&
               matching::sameSteps({term.ops.end()[-back]}, {terms[0].ops.end()[-back]});
    };
    while (!terms.empty() && std::ranges::all_of(terms, endsAlike))
        ++shared;

    std::size_t held = all.from.size();
    for (std::size_t first = 0; first < terms.size(); ++first) {
        std::size_t own = terms[first].from.size();
        for (OpStep op : std::span(terms[first].ops).first(terms[first].ops.size() - shared)) {
            std::vector<std::string> parts;
            for (std::size_t part = 0; part < own; ++part) {
                if (appliesTo(op, part))
                    parts.push_back(fmt::format("part == {}", first + part));
            }
            op.when = parts.size() == held ? "" : joinText(parts, " or ");
            const Op::Arity arity = findOp(op.name).arity;
            const std::size_t results = arity == Op::Arity::Each   ? parts.size()
                                        : arity == Op::Arity::Join ? 1
                                                                   : op.arguments.at("sizes").asList().size();
            own = own - parts.size() + results;
            held = held - parts.size() + results;
            all.ops.push_back(std::move(op));
        }
    }
    if (shared > 0)
        std::ranges::copy(std::span(terms[0].ops).last(shared), std::back_inserter(all.ops));
    return all;
}

Term joined(const std::vector<Term> &terms, OpStep join, Shape result)
{
    return sideBySide(terms).then(std::move(join), std::move(result));
}

Term combined(const char *operation, const Term &a, const Term &b)
{
    return joined({a, b}, step("combine", {{"operation", operation}}), broadcastShape(a.shape, b.shape));
}

bool appliesTo(const OpStep &op, std::size_t part)
{
    const auto namesIt = [&](const std::string &word) {
        return parseInteger(word) == static_cast<std::int64_t>(part);
    };
    const std::vector<std::string> words = splitText(op.when, ' ');
    for (std::size_t i = 0; i < words.size() && !op.when.empty(); ++i) {
        if (i % 4 != 2 && words[i] != (i % 4 == 0 ? "part" : i % 4 == 1 ? "==" : "or"))
            throw Error(fmt::format("'{}' does not name parts", op.when));
    }
    return op.when.empty() || std::ranges::any_of(words, namesIt);
}

std::optional<Shape> axisOrderOf(const GraphNode &node, std::size_t rank)
{
    Shape all(rank);
    std::iota(all.begin(), all.end(), 0);
    Shape order = all;
    if (isOneOf(node, {"view_as_complex", "view_as_real"}))
        return std::nullopt;
    if (isOneOf(node, {"permute"})) {
        order = axesIn(node, "dims", rank);
    } else if (isOneOf(node, {"t", "numpy_T"})) {
        std::ranges::reverse(order);
    } else if (isOneOf(node, {"mT"}) && rank > 1) {
        std::swap(order[rank - 2], order[rank - 1]);
    } else if (isOneOf(node, {"transpose", "swapaxes"})) {
        const bool isSwap = opName(node) == "swapaxes";
        const Shape a = axesIn(node, isSwap ? "axis0" : "dim0", rank);
        const Shape b = axesIn(node, isSwap ? "axis1" : "dim1", rank);
        if (a.empty() || b.empty())
            return std::nullopt;
        std::swap(order[a[0]], order[b[0]]);
    } else if (isOneOf(node, {"movedim"})) {
        const Shape moving = axesIn(node, "source", rank);
        const Shape places = axesIn(node, "destination", rank);
        if (moving.empty() || moving.size() != places.size())
            return std::nullopt;
        std::erase_if(order, [&](std::int64_t axis) { return std::ranges::count(moving, axis) > 0; });
        for (const std::int64_t place : all) {
            if (const auto at = std::ranges::find(places, place);
                at != places.end() && place <= std::ssize(order))
                order.insert(order.begin() + place, moving[at - places.begin()]);
        }
    }
    return std::ranges::is_permutation(order, all) ? std::optional(order) : std::nullopt;
}

std::optional<Cut> cutOf(const Dataflow &flow, ValueId value)
{
    const std::optional<Cut> cut = steppedCutOf(flow, value);
    return cut && cut->step == 1 ? cut : std::nullopt;
}

std::optional<Cut> steppedCutOf(const Dataflow &flow, ValueId value)
{
    const NodeId id = flow.maker[value];
    if (id < 0 || !flow.cuts[id] || flow.data[id].size() != 1)
        return std::nullopt;
    const GraphNode &node = flow.node(id);
    const Shape &whole = flow.shapeOf(flow.data[id][0]);
    const Shape axes = node.find("dim") || whole.empty() ? axesIn(node, "dim", whole.size()) : Shape{0};
    const std::int64_t stride = node.find("step") ? node.find("step")->integer : 1;
    if (axes.empty() || stride < 1)
        return std::nullopt;
    const auto sizeOf = [&](ValueId part) {
        return flow.shapeOf(part).size() == whole.size() ? flow.shapeOf(part)[axes[0]] : 1;
    };
    const Operand *given = node.find(opName(node) == "select" ? "index" : "start");
    std::int64_t start = given && given->kind == Operand::Kind::Integer ? given->integer : 0;
    start += start < 0 ? whole[axes[0]] : 0;
    for (auto part = node.results.begin(); *part != value; ++part)
        start += sizeOf(*part);
    if (start < 0 || sizeOf(value) < 1 || start >= whole[axes[0]] ||
        sizeOf(value) - 1 > (whole[axes[0]] - start - 1) / stride)
        return std::nullopt;
    return Cut{static_cast<std::size_t>(axes[0]), start, sizeOf(value), stride};
}

Terms::Terms(const Dataflow &flow, const Rooted &weights) : m_flow(flow)
{
    for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
        const compute::Graph::Stored &stored = flow.graph.stored[i];
        const TensorPtr tensor =
            flow.weightKeys[i].empty() ? nullptr : weights.findTensor(flow.weightKeys[i]);
        if (tensor && tensor == weights.findTensor(stored.key) &&
            tensor->shape() == flow.shapeOf(stored.value))
            m_terms[stored.value] = {{flow.weightKeys[i]}, {}, tensor->shape()};
    }
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        for (const ValueId result : flow.node(id).results) {
            if (flow.isActive[result] || !flow.dependsOnWeights[result] || flow.data[id].empty())
                continue;
            try {
                const std::optional<Term> term = translated(flow.node(id), result);
                if (term && term->from.size() <= mostSources && term->ops.size() <= mostOps)
                    m_terms[result] = term->count() == elementCount(flow.shapeOf(result))
                                          ? term->reshaped(flow.shapeOf(result))
                                          : *term;
            } catch (const Error &) {
                // A graph from a file may state shapes that do not fit. Running it will say so.
                continue;
            }
        }
    }
}

std::optional<Term> Terms::of(ValueId value) const
{
    const auto found = m_terms.find(value);
    return found == m_terms.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Term> Terms::ofArgument(const GraphNode &node, std::string_view name) const
{
    return of(valueArgument(node, name).value_or(-1));
}

std::optional<Term> Terms::exactly(ValueId value) const
{
    std::optional<Term> term = of(value);
    return term && term->shape == m_flow.shapeOf(value) ? term : std::nullopt;
}

std::optional<Term> Terms::translated(const GraphNode &node, ValueId result) const
{
    const std::vector<ValueId> &data = m_flow.data[m_flow.maker[result]];
    const Shape &shape = m_flow.shapeOf(result);
    if (isOneOf(node, {"expand", "expand_as"}))
        return of(data[0]);
    if (isOneOf(node, {"add", "sub", "rsub", "mul", "div"}))
        return arithmetic(node);
    std::vector<Term> inputs;
    for (const ValueId value : data) {
        const std::optional<Term> input = exactly(value);
        if (!input)
            return std::nullopt;
        inputs.push_back(*input);
    }
    if (isOneOf(node, {"cat", "concat", "stack"}) && inputs.size() > 1 && inputs.size() <= mostSources) {
        const Shape axes = axesIn(node, "dim", shape.size());
        return joined(
            inputs, step(opName(node) == "stack" ? "stack" : "concat", {{"dim", axes.empty() ? 0 : axes[0]}}),
            shape);
    }
    if (isOneOf(node, {"mm", "matmul"}) && inputs.size() == 2)
        return joined(inputs, {"matmul"}, shape);
    if (inputs.size() > 1)
        return std::nullopt;
    if (const std::optional<Cut> cut = cutOf(m_flow, result))
        return inputs[0].sliced(cut->axis, cut->start, cut->size);
    if (keepsElements(node))
        return moved(inputs[0], node, shape);
    if (isOneOf(node, {"flip"}))
        return inputs[0].then(step("flip", {{"dims", Value::listOf(axesIn(node, "dims", shape.size()))}}));
    return node.find("dim") ? reduction(inputs[0], node) : function(inputs[0], node);
}

std::optional<Term> Terms::arithmetic(const GraphNode &node) const
{
    const std::string_view name = opName(node);
    const std::optional<Term> own = ofArgument(node, "self");
    const std::optional<Term> other = ofArgument(node, "other");
    if (own && other && name != "rsub")
        return combined(name == "add"   ? "add"
                        : name == "sub" ? "subtract"
                        : name == "mul" ? "multiply"
                                        : "divide",
                        *own, *other);
    const std::optional<double> number = m_flow.numberIn(node, "other");
    if (!own || !number || !std::isnormal(*number))
        return number == 0.0 && name == "add" ? own : std::nullopt;
    if (name == "mul" || name == "div")
        return *number == 1 ? own
                            : own->then(step("scale", {{"factor", name == "mul" ? *number : 1 / *number}}));
    return (name == "rsub" ? own->then({"negate"}) : *own).then(adding(name == "sub" ? -*number : *number));
}

Steps undoing(const Term &term)
{
    Steps ops;
    for (const OpStep &op : term.from.size() == 1 ? term.ops : Steps()) {
        if (op.name == "scale")
            ops.push_back(step("scale", {{"factor", 1 / op.arguments.at("factor").asNumber()}}));
        else if (op.name == "add")
            ops.push_back(adding(-op.arguments.at("amount").asNumber()));
        else if (op.name == "power")
            ops.push_back(raising(1 / op.arguments.at("exponent").asNumber()));
        else if (op.name == "exp" || op.name == "log" || op.name == "negate")
            ops.push_back({op.name == "exp" ? "log" : op.name == "log" ? "exp" : "negate"});
        else if (findOp(op.name).group != Op::Group::MoveElements)
            return {};
    }
    std::ranges::reverse(ops);
    return ops;
}

} // namespace tensorgraft::proving
