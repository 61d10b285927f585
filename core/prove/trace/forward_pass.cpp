#include "core/prove/trace/forward_pass.h"

#include "core/tensor/cast.h"

namespace tensorgraft::proving {

Output outputOf(std::string name, const Datum &datum, compute::Interpreter &interpreter)
{
    Output output{std::move(name)};
    if (!datum.isTensor())
        return output;
    output.shape = datum.shape();
    output.isDiscrete = !isFloating(datum.dtype()) && !isComplex(datum.dtype());
    interpreter.visit(datum,
                      [&](std::span<const float> all) { output.elements.assign(all.begin(), all.end()); });
    return output;
}

Outputs runOnce(const Dataflow &flow, Change given, compute::Interpreter &interpreter, const Watcher &watcher,
                const Context &context)
{
    Evaluator evaluator(flow, interpreter, 0, context);
    Evaluator::Draft draft = evaluator.attempt(std::move(given), [&](ValueId value, const Datum &datum) {
        if (watcher.wants && watcher.wants(value))
            interpreter.visit(datum,
                              [&](std::span<const float> all) { watcher.sees(value, datum.shape(), all); });
    });
    Outputs outputs;
    for (const auto &[name, value] : flow.graph.outputs) {
        outputs.push_back(draft.values.contains(value)
                              ? outputOf(name, *evaluator.valueOf(value, &draft), interpreter)
                              : Output{name});
    }
    return outputs;
}

Outputs replay(const Dataflow &flow, const RecordedRun &run, const Watcher &watcher, const Context &context)
{
    const auto read = [&](const Tensor &tensor) {
        return isReal(tensor.dtype()) ? readFloats(tensor, 0, tensor.count(), context) : std::vector<float>();
    };
    const auto show = [&](ValueId value) {
        const TensorPtr &tensor = run.values[value];
        if (tensor && flow.isActive[value] && watcher.wants && watcher.wants(value))
            watcher.sees(value, tensor->shape(), read(*tensor));
    };
    for (const compute::Graph::Port &input : flow.graph.inputs)
        show(input.value);
    for (const GraphNode &node : flow.graph.nodes)
        std::ranges::for_each(node.results, show);
    Outputs outputs;
    for (const auto &[name, value] : flow.graph.outputs)
        outputs.push_back({name, run.values[value]->shape(), read(*run.values[value])});
    return outputs;
}

} // namespace tensorgraft::proving
