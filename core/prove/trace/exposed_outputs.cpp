#include "core/prove/trace/exposed_outputs.h"

#include "core/prove/trace/op_kinds.h"

#include <algorithm>
#include <ranges>

namespace tensorgraft::proving {

void exposeOutputs(compute::Graph &graph)
{
    for (compute::Graph::Port &output : graph.outputs) {
        if (std::ranges::count(graph.stored, output.value, &compute::Graph::Stored::value) == 0)
            continue;
        const auto copy = static_cast<ValueId>(graph.values.size());
        graph.values.push_back(compute::GraphValue(graph.values[output.value]));
        graph.nodes.push_back({"aten.alias.default", {{"self", Operand::of(output.value)}}, {copy}});
        output.value = copy;
    }

    const auto isScore = [&](ValueId value) {
        const compute::GraphValue &described = graph.values[value];
        return described.isTensor && (isFloating(described.dtype) || isComplex(described.dtype));
    };
    if (std::ranges::any_of(graph.outputs, isScore, &compute::Graph::Port::value))
        return;
    std::vector<bool> isWanted(graph.values.size());
    for (const compute::Graph::Port &output : graph.outputs)
        isWanted[output.value] = true;
    for (const GraphNode &node : std::views::reverse(graph.nodes)) {
        if (std::ranges::none_of(node.results,
                                 [&](ValueId result) { return isWanted[result] && !isScore(result); }))
            continue;
        for (const ValueId value : dataInputsOf(node)) {
            if (isScore(value) && !isWanted[value])
                graph.outputs.push_back({"scores before " + std::string(opName(node)), value});
            isWanted[value] = true;
        }
    }
}

} // namespace tensorgraft::proving
