#include "core/run/program/ports.h"

#include "core/base/text.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace tensorgraft {
namespace {

using compute::Argument;
using compute::Graph;

std::string argumentOf(const Graph::Port &port)
{
    return port.name.substr(0, port.name.find('/'));
}

std::string typeOf(const compute::GraphValue &value)
{
    std::vector<std::string> sizes;
    sizes.reserve(value.shape.size());
    for (const std::int64_t size : value.shape)
        sizes.push_back(size < 0 ? "any" : std::to_string(size));
    return fmt::format("{} [{}]", dtypeName(value.dtype), joinText(sizes, ", "));
}

TensorPtr fitted(const TensorPtr &tensor, const Graph::Port &port, const Graph &graph, std::string_view model)
{
    const compute::GraphValue &value = graph.values[port.value];
    const auto fits = [](std::int64_t wanted, std::int64_t size) { return wanted < 0 || wanted == size; };
    const DType dtype = tensor->dtype();
    const bool castsWell =
        isFloating(dtype) ? isFloating(value.dtype) : isComplex(dtype) == isComplex(value.dtype);
    if (!castsWell || !std::ranges::equal(value.shape, tensor->shape(), fits)) {
        throw Error(fmt::format("{} was exported for {} as '{}', and is given {}", model, typeOf(value),
                                port.name, describe(*tensor)));
    }
    for (const auto &[id, axis, least, most] : graph.sizeRanges) {
        if (id != port.value || (tensor->shape()[axis] >= least && tensor->shape()[axis] <= most))
            continue;
        const bool isSmall = tensor->shape()[axis] < least;
        throw Error(fmt::format("{} was exported for a size of at {} {} on axis {} of '{}', and is given {}",
                                model, isSmall ? "least" : "most", isSmall ? least : most, axis, port.name,
                                describe(*tensor)));
    }
    return cast(tensor, value.dtype);
}

} // namespace

std::vector<Argument> argumentsOf(const Graph &graph)
{
    std::vector<Argument> arguments;
    for (const Graph::Port &port : graph.inputs) {
        const std::string name = argumentOf(port);
        if (!arguments.empty() && arguments.back().name == name)
            continue;
        if (name == port.name)
            arguments.push_back({name, typeOf(graph.values[port.value])});
        else if (parseInteger(port.name.substr(name.size() + 1)))
            arguments.push_back({name, "tuple", Argument::Form::Sequence});
        else
            arguments.push_back({name, "dict", Argument::Form::Named});
    }
    return arguments;
}

KeyedTensors inputsAtPorts(const Graph &graph, const std::vector<KeyedTensors> &arguments,
                           std::string_view model)
{
    const std::vector<Argument> declared = argumentsOf(graph);
    KeyedTensors inputs;
    for (const Graph::Port &port : graph.inputs) {
        const auto argument = std::ranges::find(declared, argumentOf(port), &Argument::name);
        const KeyedTensors &given = arguments.at(argument - declared.begin());
        const KeyedTensors named = inside(argument->name, given);
        const auto found = std::ranges::find(named, port.name, &KeyedTensor::name);
        const bool isAlone =
            given.size() == 1 && std::ranges::count(graph.inputs, argument->name, argumentOf) == 1;
        if (found == named.end() && !isAlone)
            throw Error(fmt::format("{} takes '{}', and is given {}", model, port.name, listNames(named)));
        inputs.push_back({port.name, fitted(isAlone ? given[0].tensor : found->tensor, port, graph, model)});
    }
    return inputs;
}

BatchRange batchRangeOf(const Graph &graph)
{
    BatchRange range{1, std::numeric_limits<std::int64_t>::max()};
    for (const Graph::Port &port : graph.inputs) {
        if (const Shape &shape = graph.values[port.value].shape; !shape.empty() && shape[0] > 0)
            return {shape[0], shape[0]};
    }
    for (const Graph::SizeRange &size : graph.sizeRanges) {
        if (size.axis == 0) {
            range.least = std::max(range.least, size.least);
            range.most = std::max(range.least, std::min(range.most, size.most));
        }
    }
    return range;
}

} // namespace tensorgraft
