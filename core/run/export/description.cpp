#include "core/run/export/description.h"

#include "core/base/text.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using compute::Graph;
using compute::GraphNode;
using compute::GraphValue;
using compute::Operand;
using compute::ValueId;

constexpr std::int64_t maxRuns = 64;
constexpr std::int64_t lastLayout = 2;
constexpr std::int64_t lastMemoryFormat = 3;

std::int64_t numberUpTo(const Value &number, std::int64_t last)
{
    if (number.asInteger() < 0 || number.asInteger() > last)
        throw Error(fmt::format("{} is not between 0 and {}", number.asInteger(), last));
    return number.asInteger();
}

GraphValue valueFrom(const Value &json)
{
    GraphValue value{.name = json.at("name").asText(), .isTensor = !json.at("dtype").isNull()};
    if (!value.isTensor)
        return value;
    value.dtype = parseDType(json.at("dtype").asText());
    value.shape = value.exportedShape = json.at("shape").asIntegers();
    Shape known = value.shape;
    std::ranges::replace(known, -1, 1);
    elementCount(known);
    if (const Value &contiguous = json.at("contiguous"); !contiguous.isNull())
        value.isContiguous = contiguous.asBool();
    return value;
}

Graph::Stored::Kind storedKindFrom(const std::string &text)
{
    using enum Graph::Stored::Kind;
    return text == "parameter" ? Parameter : text == "buffer" ? Buffer : Constant;
}

/// Sees to it that each value is made once, before it is used.
class DescriptionReader {
public:
    Graph read(const Value &json)
    {
        Graph graph;
        std::ranges::transform(json.at("values").asList(), std::back_inserter(graph.values), valueFrom);
        m_isMade.resize(graph.values.size());
        for (const Value &one : json.at("stored").asList()) {
            graph.stored.push_back(
                {one.at("key").asText(), storedKindFrom(one.at("kind").asText()), made(one.at("value"))});
        }
        for (const Value &one : json.at("inputs").asList())
            graph.inputs.push_back({one.at("name").asText(), made(one.at("value"))});
        for (const Value &one : json.at("nodes").asList())
            graph.nodes.push_back(nodeFrom(one));
        for (const Value &one : json.at("outputs").asList())
            graph.outputs.push_back({one.at("name").asText(), used(one.at("value"))});
        return graph;
    }

private:
    ValueId idFrom(const Value &json) const
    {
        return static_cast<ValueId>(numberUpTo(json, std::ssize(m_isMade) - 1));
    }

    ValueId made(const Value &json)
    {
        const ValueId id = idFrom(json);
        if (m_isMade[id])
            throw Error(fmt::format("the value {} is made twice", id));
        m_isMade[id] = true;
        return id;
    }

    ValueId used(const Value &json) const
    {
        const ValueId id = idFrom(json);
        if (!m_isMade[id])
            throw Error(fmt::format("the value {} is used before it is made", id));
        return id;
    }

    Operand operandFrom(const Value &json) const
    {
        using Kind = Operand::Kind;
        if (json.isNull())
            return {};
        if (json.isBool())
            return {Kind::Bool, json.asBool() ? 1 : 0};
        if (json.isNumber())
            return json.isInteger() ? Operand::whole(json.asInteger()) : Operand::number(json.asNumber());
        if (json.isText())
            return {.kind = Kind::Text, .text = json.asText()};
        if (json.isList()) {
            Operand list{Kind::List};
            for (const Value &item : json.asList())
                list.items.push_back(operandFrom(item));
            return list;
        }
        if (const Value *dtype = json.find("dtype"))
            return {Kind::DType, static_cast<std::int64_t>(parseDType(dtype->asText()))};
        if (const Value *layout = json.find("layout"))
            return {Kind::Layout, numberUpTo(*layout, lastLayout)};
        if (const Value *format = json.find("memory_format"))
            return {Kind::MemoryFormat, numberUpTo(*format, lastMemoryFormat)};
        return json.find("device") ? Operand{Kind::Device} : Operand::of(used(json.at("value")));
    }

    GraphNode nodeFrom(const Value &json)
    {
        GraphNode node{.op = json.at("op").asText(),
                       .module = json.at("module").asText(),
                       .isWithoutGradients = json.at("no_grad").asBool()};
        if (const Value *branch = json.find("branch"))
            node.branch = {used(branch->at("value")), branch->at("is_true").asBool()};
        for (const auto &[name, operand] : json.at("arguments").asMap())
            node.arguments.push_back({name, operandFrom(operand)});
        for (const Value &result : json.at("results").asList())
            node.results.push_back(made(result));
        return node;
    }

    std::vector<bool> m_isMade;
};

void requireFit(const Tensor &tensor, const GraphValue &value)
{
    const auto fits = [](std::int64_t found, std::int64_t wanted) { return wanted == -1 || found == wanted; };
    if (tensor.dtype() != value.dtype || !std::ranges::equal(tensor.shape(), value.shape, fits))
        throw Error(fmt::format("{} is stored as {}, and the graph has {} {}", value.name, describe(tensor),
                                dtypeName(value.dtype), formatShape(value.shape)));
}

std::vector<RecordedRun> runsIn(const KeyedTensors &tensors, const Graph &graph)
{
    std::vector<RecordedRun> runs;
    for (const auto &[key, tensor] : within(tensors, "runs")) {
        const std::vector<std::string> parts = splitText(key, '/');
        const std::int64_t run = parseInteger(parts.empty() ? "" : parts.front()).value_or(-1);
        const std::int64_t id = parts.size() == 2 ? parseInteger(parts[1]).value_or(-1) : -1;
        if (run < 0 || run >= maxRuns || id < 0 || id >= std::ssize(graph.values))
            throw Error(fmt::format("runs/{} is no value of a run", key));
        requireFit(*tensor, graph.values[id]);
        while (std::ssize(runs) <= run)
            runs.push_back({Tensors(graph.values.size())});
        runs[run].values[id] = tensor;
    }
    for (const RecordedRun &run : runs) {
        const auto isLacking = [&](const Graph::Port &port) { return !run.values[port.value]; };
        if (std::ranges::any_of(graph.inputs, isLacking) || std::ranges::any_of(graph.outputs, isLacking))
            throw Error("a run lacks an input or an output");
    }
    return runs;
}

} // namespace

Program programFrom(std::string name, const Value &graph, const KeyedTensors &tensors, Rooted weights)
{
    Program program{std::move(name), DescriptionReader().read(graph), std::move(weights)};
    for (auto &[key, tensor] : within(tensors, "constants"))
        program.constants[key] = std::move(tensor);
    program.runs = runsIn(tensors, program.graph);
    const KeyedTensors examples = within(tensors, "input");
    for (const auto &[input, id] : program.graph.inputs) {
        const auto example = std::ranges::find(examples, input, &KeyedTensor::name);
        if (!program.isRecorded() && example == examples.end())
            throw Error(fmt::format("it lacks the input '{}'", input));
        program.examples.push_back(
            {input, program.isRecorded() ? program.runs.front().values[id] : example->tensor});
    }
    return program;
}

KeyedTensors tensorsOfTable(const Value &table, const Value &ties, const ByteSourcePtr &data,
                            const std::string &owner)
{
    KeyedTensors tensors;
    for (const Value &entry : table.asList()) {
        const std::string &key = entry.at("key").asText();
        const DType dtype = parseDType(entry.at("dtype").asText());
        Shape shape = entry.at("shape").asIntegers();
        const Value &offset = entry.at("offset");
        TensorPtr tensor;
        if (const Value *earlier = ties.find(key)) {
            const auto found = std::ranges::find(tensors, earlier->asText(), &KeyedTensor::name);
            if (found == tensors.end())
                throw Error(key + " is tied to nothing");
            tensor = found->tensor;
        } else if (offset.isNull()) {
            tensor = shapeOnlyTensor(
                dtype, std::move(shape),
                fmt::format("{} was built without values for {}", owner, key.substr(key.find('/') + 1)));
        } else {
            tensor = rawTensor(data, offset.asInteger(), dtype, std::move(shape), key);
        }
        tensors.push_back({key, std::move(tensor)});
    }
    return tensors;
}

Value tableEntryOf(const KeyedTensor &tensor)
{
    return Value::Map{{"key", tensor.name},
                      {"dtype", dtypeName(tensor.tensor->dtype())},
                      {"shape", Value::listOf(tensor.tensor->shape())}};
}

} // namespace tensorgraft
