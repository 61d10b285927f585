#include "core/run/program/recorded.h"

namespace tensorgraft {

KeyedTensors recordedAt(const std::vector<compute::Graph::Port> &ports, const RecordedRun &run)
{
    KeyedTensors tensors;
    tensors.reserve(ports.size());
    for (const auto &[name, value] : ports)
        tensors.push_back({name, run.values[value]});
    return tensors;
}

Recording recordingOf(const Program &trace)
{
    std::vector<KeyedTensors> inputs;
    std::vector<KeyedTensors> outputs;
    for (const RecordedRun &run : trace.runs) {
        inputs.push_back(recordedAt(trace.graph.inputs, run));
        outputs.push_back(recordedAt(trace.graph.outputs, run));
    }
    Samples first = oneCallWith(inputs.front(), trace.name);
    if (!countSamples(inputs.front(), first.count) || !countSamples(outputs.front(), first.count))
        return {std::move(first), outputs.front()};
    return {samplesOf(joinedBatches(inputs), trace.name), joinedBatches(outputs)};
}

} // namespace tensorgraft
