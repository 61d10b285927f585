// The JSON holds `graph_module.graph`, whose nodes name their inputs and outputs, and `signature`, which says
// for each of the graph's own inputs and outputs whether it is a weight, a user's tensor or a mutation. A
// higher-order node holds a graph of the same form, with names of its own.

#include "core/formats/pt2/graph_reader.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/compute/op_traits.h"
#include "core/formats/pt2/port_names.h"
#include "core/formats/pt2/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace tensorgraft::pt2 {
namespace {

using compute::Graph;
using compute::GraphNode;
using compute::GraphValue;
using compute::Operand;
using compute::ValueId;
using Kind = Operand::Kind;

constexpr std::int64_t schemaMajor = 8;
/// Each node of an inner graph gets a copy.
constexpr std::size_t longestInheritedPath = 256;

double realOf(const Value &value)
{
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (value == Value("Infinity") || value == Value("-Infinity"))
        return value.asText().starts_with('-') ? -infinity : infinity;
    return value == Value("NaN") ? std::numeric_limits<double>::quiet_NaN() : value.asNumber();
}

/// c10's number for the schema's, which counts from 1.
std::int64_t enumOf(const Value &value, std::initializer_list<std::int64_t> numbers)
{
    if (value.asInteger() < 1 || value.asInteger() > std::ssize(numbers))
        throw Error(fmt::format("the layout or memory format {} is unknown", value.asInteger()));
    return numbers.begin()[value.asInteger() - 1];
}

std::optional<bool> contiguityOf(const Shape &shape, const Strides &strides)
{
    if (strides.size() != shape.size())
        return {};
    std::int64_t expected = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (shape[axis] == 1)
            continue;
        if (expected < 0 || strides[axis] < 0)
            return {};
        if (strides[axis] != expected)
            return false;
        if (__builtin_mul_overflow(expected, shape[axis], &expected))
            return {};
    }
    return true;
}

/// The stack is "key,path,class;key,path,class", and a path may hold "slice(None, 2, None)".
std::optional<std::string> innermostModule(const Value &node)
{
    const Value *stack = node.at("metadata").find("nn_module_stack");
    if (!stack)
        return {};
    std::string path;
    int depth = 0;
    int field = 0;
    for (const char c : std::string_view(stack->asText()).substr(stack->asText().rfind(';') + 1)) {
        depth += c == '(' ? 1 : c == ')' ? -1 : 0;
        if (c == ',' && depth == 0)
            ++field;
        else if (field == 1)
            path += c;
    }
    return path.starts_with("_empty_nn_module_stack") ? "" : path;
}

std::string opOf(std::string_view target)
{
    if (constexpr std::string_view prefix = "torch.ops."; target.starts_with(prefix))
        return std::string(target.substr(prefix.size()));
    for (const std::string_view prefix : {"_operator.", "math.", "torch._", "torch."}) {
        if (target.starts_with(prefix) && target.find('.', prefix.size()) == std::string_view::npos)
            return "operator." + std::string(target.substr(prefix.size()));
    }
    return std::string(target);
}

/// What the names of one graph stand for.
struct Scope {
    explicit Scope(const Value &graph)
    {
        for (const auto &[name, meta] : graph.at("tensor_values").asMap())
            tensors[name] = &meta;
    }

    void define(const std::string &name, const Operand &operand)
    {
        if (!operands.try_emplace(name, operand).second)
            throw Error(fmt::format("the value '{}' is made twice", name));
    }

    std::unordered_map<std::string_view, const Value *> tensors;
    std::unordered_map<std::string, Operand> operands;
};

/// The name in an argument that refers to one value, or null.
const Value *nameIn(const Value &argument)
{
    const auto &[kind, value] = memberOf(argument);
    return kind == "as_tensor"           ? &value.at("name")
           : kind.starts_with("as_sym_") ? value.find("as_name")
                                         : nullptr;
}

Operand operandNamed(const Value &name, const Scope &scope)
{
    const auto found = scope.operands.find(name.asText());
    if (found == scope.operands.end())
        throw Error(fmt::format("the value '{}' is used before it is made", name.asText()));
    return found->second;
}

Operand operandOf(std::string_view kind, const Value &value, const Scope &scope)
{
    if (kind == "as_none")
        return {};
    if (kind == "as_tensor")
        return operandNamed(value.at("name"), scope);
    if (kind == "as_name")
        return operandNamed(value, scope);
    if (kind == "as_int")
        return Operand::whole(value.isBool() ? std::int64_t{value.asBool()} : value.asInteger());
    if (kind == "as_float")
        return Operand::number(realOf(value));
    if (kind == "as_bool")
        return {Kind::Bool, value.asBool() ? 1 : 0};
    if (kind == "as_string")
        return {Kind::Text, 0, 0, value.asText()};
    if (kind == "as_scalar_type")
        return {Kind::DType, static_cast<std::int64_t>(dtypeNumbered(value.asInteger()))};
    if (kind == "as_layout")
        return {Kind::Layout, enumOf(value, {1, 2, 4, 5, 6, 3, 0})};
    if (kind == "as_memory_format")
        return {Kind::MemoryFormat, enumOf(value, {0, 2, 3, 1})};
    if (kind == "as_device")
        return {Kind::Device};
    if (kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool" ||
        kind == "as_optional_tensor")
        return operandOf(memberOf(value).name, memberOf(value).value, scope);

    Operand list{Kind::List};
    if (kind == "as_complex") {
        list.items = {Operand::number(realOf(value.at("real"))), Operand::number(realOf(value.at("imag")))};
        return list;
    }
    if (!kind.ends_with('s'))
        throw Error(fmt::format("an argument of the kind '{}' cannot be run", kind));
    for (const Value &item : value.asList())
        list.items.push_back(operandOf(kind.substr(0, kind.size() - 1), item, scope));
    return list;
}

Operand operandOf(const Value &argument, const Scope &scope)
{
    return operandOf(memberOf(argument).name, memberOf(argument).value, scope);
}

const Value &graphIn(const Value &input)
{
    return input.at("arg").at("as_graph").at("graph");
}

/// Autocast for another device changes nothing.
bool isOnDevice(const Value &graph, const std::string &device)
{
    return std::ranges::any_of(graph.at("tensor_values").asMap(), [&](const auto &tensor) {
        return tensor.value.at("device").at("type").asText() == device;
    });
}

std::optional<DType> autocastTo(const Operand &dtype, const std::string &device)
{
    if (dtype.kind != Kind::DType)
        return device == "cpu" ? DType::BFloat16 : DType::Float16;
    return static_cast<DType>(dtype.integer);
}

class GraphReader {
public:
    Graph read(const Value &program)
    {
        if (const std::int64_t major = program.at("schema_version").at("major").asInteger();
            major != schemaMajor)
            throw Error(fmt::format("its graph has schema {}, and only {} is read", major, schemaMajor));
        const Value &module = program.at("graph_module");
        const PortNames names = portNamesOf(module);
        Scope scope(module.at("graph"));
        addInputs(module.at("signature").at("input_specs").asList(), names.inputs, scope);
        addSizeRanges(program.at("range_constraints"), scope);
        addNodes(module.at("graph"), scope, {});
        addOutputs(module.at("signature").at("output_specs").asList(), names.outputs, scope);
        return std::move(m_graph);
    }

private:
    ValueId add(GraphValue value)
    {
        if (std::ssize(m_graph.values) == maxGraphValues)
            throw Error(fmt::format("its graph has more than {} values", maxGraphValues));
        m_graph.values.push_back(std::move(value));
        return static_cast<ValueId>(m_graph.values.size() - 1);
    }

    ValueId addTensor(const Value &argument, Scope &scope)
    {
        const std::string &name = argument.at("name").asText();
        const auto found = scope.tensors.find(name);
        if (found == scope.tensors.end())
            throw Error(fmt::format("the tensor '{}' has no dtype and shape", name));
        const Value &meta = *found->second;
        GraphValue value{.name = name,
                         .dtype = dtypeNumbered(meta.at("dtype").asInteger()),
                         .shape = sizesOf(meta.at("sizes")),
                         .exportedShape = sizesOf(meta.at("sizes"), Symbolic::AsExported)};
        if (std::ranges::count(value.exportedShape, -1) == 0)
            elementCount(value.exportedShape);
        value.isContiguous =
            contiguityOf(value.exportedShape, sizesOf(meta.at("strides"), Symbolic::AsExported));
        const ValueId id = add(std::move(value));
        scope.define(name, Operand::of(id));
        return id;
    }

    void addInputs(const Value::List &specs, const std::vector<std::string> &names, Scope &scope)
    {
        using Stored = Graph::Stored::Kind;
        std::size_t leaf = 0;
        for (const Value &choice : specs) {
            const auto &[kind, spec] = memberOf(choice);
            if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
                const Stored stored = kind == "parameter"                                  ? Stored::Parameter
                                      : kind == "buffer" && spec.at("persistent").asBool() ? Stored::Buffer
                                                                                           : Stored::Constant;
                m_graph.stored.push_back(
                    {spec.at(kind + "_name").asText(), stored, addTensor(spec.at("arg"), scope)});
                continue;
            }
            if (kind != "user_input" && kind != "constant_input")
                throw Error(fmt::format("its graph takes a {}, which only Python can run", kind));
            if (leaf == names.size())
                throw Error("its graph has more inputs than the model takes");
            const std::string &name = names[leaf++];
            if (kind == "constant_input")
                continue;
            if (const Value *tensor = spec.at("arg").find("as_tensor"))
                m_graph.inputs.push_back({name, addTensor(*tensor, scope)});
            else if (nameIn(spec.at("arg")))
                throw Error(
                    fmt::format("its input '{}' is a number that may vary; export it as a tensor", name));
        }
        if (leaf != names.size())
            throw Error("its graph has fewer inputs than the model takes");
    }

    void addSizeRanges(const Value &constraints, const Scope &scope)
    {
        std::unordered_map<std::string_view, const Value *> ranges;
        for (const auto &[expression, range] : constraints.asMap())
            ranges[expression] = &range;
        for (const Graph::Port &input : m_graph.inputs) {
            const Value::List &sizes =
                scope.tensors.at(m_graph.values[input.value].name)->at("sizes").asList();
            for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
                // "Symbol('s77', positive=True, integer=True)"
                const Value *symbolic = sizes[axis].find("as_expr");
                const auto parts = splitText(symbolic ? symbolic->at("expr_str").asText() : "", '\'');
                if (parts.size() != 3 || parts[0] != "Symbol(" || !ranges.contains(parts[1]))
                    continue;
                const Value &least = ranges[parts[1]]->at("min_val");
                const Value &most = ranges[parts[1]]->at("max_val");
                // Export assumes that every size is at least 2, and torch still runs the graph on 0 and 1.
                m_graph.sizeRanges.push_back(
                    {input.value, axis, least.isNull() || least.asInteger() <= 2 ? 0 : least.asInteger(),
                     most.isNull() ? std::numeric_limits<std::int64_t>::max() : most.asInteger()});
            }
        }
    }

    void addOutputs(const Value::List &specs, const std::vector<std::string> &names, const Scope &scope)
    {
        std::size_t leaf = 0;
        for (const Value &choice : specs) {
            const auto &[kind, spec] = memberOf(choice);
            if (kind != "user_output")
                continue;
            if (leaf == names.size())
                throw Error("its graph has more outputs than the model returns");
            const std::string &name = names[leaf++];
            const Operand operand = operandOf(spec.at("arg"), scope);
            if (operand.kind != Kind::Value)
                continue;
            auto value = static_cast<ValueId>(operand.integer);
            if (!m_graph.values[value].isTensor) {
                const DType dtype = m_graph.values[value].dtype;
                value = add({.name = name, .dtype = dtype});
                m_graph.nodes.push_back(
                    {"aten.scalar_tensor.default",
                     {{"s", operand}, {"dtype", {Kind::DType, static_cast<std::int64_t>(dtype)}}},
                     {value}});
            }
            m_graph.outputs.push_back({name, value});
        }
        if (leaf != names.size())
            throw Error("its graph has fewer outputs than the model returns");
    }

    /// `around` is what the higher-order ops that hold them say of each node.
    void addNodes(const Value &graph, Scope &scope, const GraphNode &around)
    {
        for (const Value &node : graph.at("nodes").asList()) {
            const std::string op = opOf(node.at("target").asText());
            if (op.starts_with("higher_order.")) {
                addHigherOrder(op.substr(op.find('.') + 1), node, scope, around);
                continue;
            }
            GraphNode made = around;
            made.op = op;
            made.module = innermostModule(node).value_or(around.module);
            try {
                for (const Value &input : node.at("inputs").asList())
                    made.arguments.push_back({input.at("name").asText(), operandOf(input.at("arg"), scope)});
                for (const Value &output : node.at("outputs").asList())
                    addResults(output, scope, made.results);
            } catch (const Error &error) {
                throw Error(fmt::format("at node {} ({}), {}", m_graph.nodes.size(), op, error.what()));
            }
            m_graph.nodes.push_back(std::move(made));
        }
    }

    void addResults(const Value &output, Scope &scope, std::vector<ValueId> &results)
    {
        const auto &[kind, value] = memberOf(output);
        if (kind == "as_tensor") {
            results.push_back(addTensor(value, scope));
        } else if (kind == "as_tensors") {
            for (const Value &tensor : value.asList())
                results.push_back(addTensor(tensor, scope));
        } else {
            const Value *name = nameIn(output);
            const DType dtype = kind == "as_sym_bool"    ? DType::Bool
                                : kind == "as_sym_float" ? DType::Float64
                                                         : DType::Int64;
            results.push_back(add({.name = name ? name->asText() : "", .isTensor = false, .dtype = dtype}));
            if (name)
                scope.define(name->asText(), Operand::of(results.back()));
        }
    }

    void addHigherOrder(const std::string &op, const Value &node, Scope &scope, GraphNode around)
    {
        const Value::List &inputs = node.at("inputs").asList();
        const std::size_t settings = op == "wrap_with_autocast" ? 4 : 1;
        const auto operandAt = [&](std::size_t index) { return operandOf(inputs[index].at("arg"), scope); };
        around.module = innermostModule(node).value_or(around.module).substr(0, longestInheritedPath);
        if (op != "cond" && op != "wrap_with_autocast" && op != "wrap_with_set_grad_enabled") {
            throw Error(
                fmt::format("its graph uses torch's higher-order op `{}`{}, which is not run here; export "
                            "the model without it",
                            op, around.module.empty() ? "" : " in " + around.module));
        }
        if (inputs.size() <= settings)
            throw Error(fmt::format("{} has no graph", op));
        if (op == "cond")
            return addCond(node, scope, around);

        // A wrapper's arguments are its settings, its graph, and that graph's inputs.
        const Value &graph = graphIn(inputs[settings]);
        if (op == "wrap_with_set_grad_enabled")
            around.isWithoutGradients = operandAt(0).integer == 0;
        else if (isOnDevice(graph, operandAt(0).text))
            around.autocast =
                operandAt(2).integer != 0 ? autocastTo(operandAt(1), operandAt(0).text) : std::nullopt;
        std::vector<Operand> operands;
        for (std::size_t i = settings + 1; i < inputs.size(); ++i)
            operands.push_back(operandAt(i));
        const std::vector<Operand> returned = addInner(graph, operands, around);
        const Value::List &outputs = node.at("outputs").asList();
        for (std::size_t i = 0; i < std::min(outputs.size(), returned.size()); ++i) {
            if (const Value *name = nameIn(outputs[i]))
                scope.define(name->asText(), returned[i]);
        }
    }

    /// Its arguments are a predicate, two graphs, and the list of their inputs.
    void addCond(const Value &node, Scope &scope, const GraphNode &around)
    {
        const Value::List &inputs = node.at("inputs").asList();
        if (inputs.size() != 4)
            throw Error("cond does not have two graphs and their inputs");
        const Operand predicate = single(operandOf(inputs[0].at("arg"), scope));
        const ValueId condition = add({.name = "condition", .dtype = DType::Bool});
        if (predicate.kind == Kind::Value && m_graph.values[predicate.integer].isTensor) {
            m_graph.values[condition].shape = m_graph.values[predicate.integer].shape;
            m_graph.values[condition].exportedShape = m_graph.values[predicate.integer].exportedShape;
            addNode(around, "aten.ne.Scalar", {{"self", predicate}, {"other", Operand::whole(0)}},
                    {condition});
        } else {
            addNode(around, "aten.scalar_tensor.default",
                    {{"s", predicate}, {"dtype", {Kind::DType, static_cast<std::int64_t>(DType::Bool)}}},
                    {condition});
        }
        const Operand operands = operandOf(inputs[3].at("arg"), scope);
        const auto addBranch = [&](bool isTrue) {
            GraphNode inside = around;
            inside.branch = {condition, isTrue};
            return addInner(graphIn(inputs[isTrue ? 1 : 2]), operands.items, inside);
        };
        const std::vector<Operand> ifTrue = addBranch(true);
        const std::vector<Operand> ifFalse = addBranch(false);
        std::vector<ValueId> results;
        for (const Value &output : node.at("outputs").asList())
            addResults(output, scope, results);
        if (ifTrue.size() != results.size() || ifFalse.size() != results.size())
            throw Error("the graphs of cond do not give its results");
        for (std::size_t i = 0; i < results.size(); ++i) {
            addNode(around, std::string(compute::condOp),
                    {{"condition", Operand::of(condition)}, {"self", ifTrue[i]}, {"other", ifFalse[i]}},
                    {results[i]});
        }
    }

    /// Returns its outputs.
    std::vector<Operand> addInner(const Value &graph, const std::vector<Operand> &operands,
                                  const GraphNode &around)
    {
        const Value::List &parameters = graph.at("inputs").asList();
        if (parameters.size() != operands.size())
            throw Error("a higher-order op does not give its graph the inputs that it takes");
        Scope scope(graph);
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (const Value *name = nameIn(parameters[i]))
                scope.define(name->asText(), single(operands[i]));
        }
        addNodes(graph, scope, around);
        std::vector<Operand> returned;
        for (const Value &output : graph.at("outputs").asList())
            returned.push_back(single(operandOf(output, scope)));
        return returned;
    }

    void addNode(GraphNode node, std::string op, std::vector<GraphNode::Argument> arguments,
                 std::vector<ValueId> results)
    {
        node.op = std::move(op);
        node.arguments = std::move(arguments);
        node.results = std::move(results);
        m_graph.nodes.push_back(std::move(node));
    }

    /// Names for lists of names could make a small file into a huge graph.
    static Operand single(Operand operand)
    {
        if (operand.kind == Kind::List || operand.kind == Kind::Text)
            throw Error("a list or a text stands for one value");
        return operand;
    }

    Graph m_graph;
};

} // namespace

compute::Graph readGraph(std::string_view json)
{
    if (std::ssize(json) > maxGraphBytes)
        throw Error(fmt::format("its graph is over the limit of {} MiB", maxGraphBytes >> 20));
    return GraphReader().read(parseJson(json));
}

} // namespace tensorgraft::pt2
