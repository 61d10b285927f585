// A ModelProto holds a graph; a graph holds initialisers and nodes; a node holds attributes; and an
// attribute holds a tensor or further graphs.
#include "core/formats/onnx/onnx.h"

#include "core/formats/onnx/tensors.h"
#include "core/formats/onnx/uses.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace onnx;
using namespace protobuf;

enum ModelField {
    IrVersion = 1,
    ProducerName = 2,
    ProducerVersion = 3,
    ModelVersion = 5,
    Graph = 7,
    Properties = 14,
    Function = 25,
};
enum FunctionField { FunctionName = 1, FunctionNode = 7, Domain = 10, Overload = 13 };
enum GraphField { GraphNode = 1, Initializer = 5, SparseInitializer = 15 };
enum NodeField { NodeInput = 1, Output = 2, NodeName = 3, OpType = 4, NodeAttribute = 5, NodeProperties = 9 };
enum AttributeField {
    AttributeName = 1,
    OneFloat = 2,
    OneInteger = 3,
    OneText = 4,
    OneTensor = 5,
    OneGraph = 6,
    Floats = 7,
    Integers = 8,
    Graphs = 11,
    ReferredAttribute = 21,
    OneSparseTensor = 22,
};

constexpr std::size_t maxTensors = 1'000'000;
constexpr int maxGraphDepth = 32;
constexpr std::size_t maxPrefixBytes = 4096;
/// Of a larger graph only the tensors are read, and not what uses them.
constexpr std::size_t maxOperators = 1'000'000;
/// No operator takes a weight in a later place.
constexpr std::size_t maxInputs = 8;

/// Protobuf has no magic, but writers put the fields in order: the version, a few short ones, the graph.
bool recognises(const Input &input)
{
    const std::string &head = input.head;
    if (head.size() < 3 || head[0] != IrVersion << 3 || head[1] < 1 || head[1] > 63)
        return false;
    const int number = static_cast<std::uint8_t>(head[2]) >> 3;
    const auto wire = static_cast<Wire>(head[2] & 7);
    return number > IrVersion && number <= Properties &&
           wire == (number == ModelVersion ? Wire::Varint : Wire::Bytes);
}

class ModelReader {
public:
    explicit ModelReader(const Input &input)
        : m_in(input.bytes, ByteOrder::Little, input.context), m_tensors(m_in, input.folder),
          m_context(input.context)
    {
    }

    Contents read()
    {
        Contents contents{.format = "onnx", .nests = false};
        bool hasGraph = false;
        forEachField(m_in, {0, m_in.remaining()}, [&](const WireField &field) {
            if (field.holdsBytes(Graph)) {
                hasGraph = true;
                readGraph(field.span, {}, 0);
            } else if (field.holdsBytes(ProducerName) || field.holdsBytes(ProducerVersion)) {
                contents.metadata.emplace_back(field.number == ProducerName ? "producer_name"
                                                                            : "producer_version",
                                               textAt(m_in, field.span));
            } else if (field.holdsBytes(Function)) {
                readFunction(field.span);
            } else if (field.holdsBytes(Properties)) {
                contents.metadata.push_back(pairAt(m_in, field.span));
            }
            if (contents.metadata.size() > maxTensors)
                throw Error(fmt::format("it has more than {} metadata entries", maxTensors));
        });
        if (!hasGraph)
            throw Error("it starts as an ONNX model, but has no graph, so it is cut off or damaged");
        if (m_operators.size() <= maxOperators)
            attachUses(m_children, m_operators, m_context);
        contents.tree = mapNode(std::move(m_children));
        return contents;
    }

private:
    void add(const std::string &prefix, NamedTensor found)
    {
        if (m_children.size() == maxTensors)
            throw Error(fmt::format("it has more than {} tensors", maxTensors));
        m_children.push_back({{prefix + found.name}, tensorNode(std::move(found.tensor))});
    }

    void readGraph(Span graph, const std::string &prefix, int depth)
    {
        if (depth > maxGraphDepth || prefix.size() > maxPrefixBytes) {
            throw Error(fmt::format("its subgraphs nest more than {} deep, or their names exceed {} bytes",
                                    maxGraphDepth, maxPrefixBytes));
        }
        std::int64_t nodes = 0;
        const auto scope = std::make_shared<const std::string>(prefix);
        forEachField(m_in, graph, [&](const WireField &field) {
            if (field.holdsBytes(Initializer))
                add(prefix, m_tensors.dense(field.span));
            else if (field.holdsBytes(SparseInitializer))
                add(prefix, m_tensors.sparse(field.span));
            else if (field.holdsBytes(GraphNode))
                readNode(field.span, nodes++, scope, depth);
        });
    }

    /// Its constants are under the name by which a node calls it.
    void readFunction(Span function)
    {
        const std::string domain = textField(function, Domain);
        const std::string overload = textField(function, Overload);
        const std::string prefix =
            fmt::format("{}{}{}{}{}/", domain, domain.empty() ? "" : ".", textField(function, FunctionName),
                        overload.empty() ? "" : ":", overload);
        if (prefix.size() > maxPrefixBytes)
            throw Error(fmt::format("the name of a function exceeds {} bytes", maxPrefixBytes));
        std::int64_t nodes = 0;
        const auto scope = std::make_shared<const std::string>(prefix);
        forEachField(m_in, function, [&](const WireField &field) {
            if (field.holdsBytes(FunctionNode))
                readNode(field.span, nodes++, scope, 0);
        });
    }

    /// Protobuf takes the last of a field that should not repeat.
    std::string textField(Span message, int number)
    {
        Span last;
        forEachField(m_in, message,
                     [&](const WireField &field) { last = field.holdsBytes(number) ? field.span : last; });
        return textAt(m_in, last);
    }

    void readNode(Span node, std::int64_t index, const std::shared_ptr<const std::string> &prefix, int depth)
    {
        Operator op{.type = textField(node, OpType),
                    .name = textField(node, NodeName),
                    .prefix = prefix,
                    .output = textField(node, Output)};
        op.name = op.name.empty() ? fmt::format("{}_{}", op.type, index) : op.name;
        forEachField(m_in, node, [&](const WireField &field) {
            if (field.holdsBytes(NodeInput) && op.inputs.size() < maxInputs) {
                op.inputs.push_back(textAt(m_in, field.span));
            } else if (field.holdsBytes(NodeProperties)) {
                if (textField(field.span, 1) == "pkg.torch.onnx.name_scopes")
                    op.scopes = textField(field.span, 2);
            } else if (field.holdsBytes(NodeAttribute) && op.type != "Constant") {
                readSetting(field.span, op);
                readSubgraphs(field.span, *prefix, op.name, depth);
            } else if (field.holdsBytes(NodeAttribute)) {
                if (TensorPtr tensor = constantOf(field.span))
                    add(*prefix, {op.output, std::move(tensor)});
            }
        });
        if (!op.inputs.empty() && m_operators.size() <= maxOperators)
            m_operators.push_back(std::move(op));
    }

    void readSetting(Span attribute, Operator &op)
    {
        const std::string name = textField(attribute, AttributeName);
        if (name == "direction")
            op.runsBackward = textField(attribute, OneText) == "reverse";
        bool *flag = name == "transA"                ? &op.transposesA
                     : name == "transB"              ? &op.transposesB
                     : name == "linear_before_reset" ? &op.linearBeforeReset
                                                     : nullptr;
        if (!flag)
            return;
        forEachField(m_in, attribute, [&](const WireField &field) {
            if (field.holdsInteger(OneInteger))
                *flag = field.integer != 0;
        });
    }

    /// Names repeat from one subgraph to the next, so each gets the names of its node and its attribute.
    void readSubgraphs(Span attribute, const std::string &prefix, const std::string &node, int depth)
    {
        const std::string name = textField(attribute, AttributeName);
        std::int64_t graphs = 0;
        forEachField(m_in, attribute, [&](const WireField &field) {
            if (field.holdsBytes(OneGraph))
                readGraph(field.span, fmt::format("{}{}/{}/", prefix, node, name), depth + 1);
            else if (field.holdsBytes(Graphs))
                readGraph(field.span, fmt::format("{}{}/{}/{}/", prefix, node, name, graphs++), depth + 1);
        });
    }

    /// Null for strings, and where the caller of a function gives the value.
    TensorPtr constantOf(Span attribute)
    {
        if (!textField(attribute, ReferredAttribute).empty())
            return nullptr;
        const std::string name = textField(attribute, AttributeName);
        const bool isScalar = !name.ends_with('s');
        if (name == "value_float" || name == "value_floats")
            return m_tensors.numbers(attribute, isScalar ? OneFloat : Floats, DType::Float32, isScalar);
        if (name == "value_int" || name == "value_ints")
            return m_tensors.numbers(attribute, isScalar ? OneInteger : Integers, DType::Int64, isScalar);
        TensorPtr tensor;
        forEachField(m_in, attribute, [&](const WireField &field) {
            if (field.holdsBytes(OneTensor))
                tensor = m_tensors.dense(field.span).tensor;
            else if (field.holdsBytes(OneSparseTensor))
                tensor = m_tensors.sparse(field.span).tensor;
        });
        return tensor;
    }

    FieldReader m_in;
    TensorReader m_tensors;
    const Context &m_context;
    std::vector<Child> m_children;
    std::vector<Operator> m_operators;
};

} // namespace

Format onnxFormat()
{
    return {.name = "onnx", .recognises = recognises, .read = [](const Input &input) {
                return ModelReader(input).read();
            }};
}

} // namespace tensorgraft
