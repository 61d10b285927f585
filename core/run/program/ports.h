#pragma once

#include "core/run/program/program.h"
#include "core/run/samples.h"

// How samples reach the inputs of a graph.
namespace tensorgraft {

/// For bindInputs(). All are required.
std::vector<compute::Argument> argumentsOf(const compute::Graph &graph);

/// One for each of the graph's inputs, in its dtype, from one list for each of its arguments. Throws Error,
/// naming `model`, for an input that the graph was not exported for.
KeyedTensors inputsAtPorts(const compute::Graph &graph, const std::vector<KeyedTensors> &arguments,
                           std::string_view model);

/// How many samples the graph takes at a time.
struct BatchRange {
    std::int64_t least = 1;
    std::int64_t most = 1;
};

BatchRange batchRangeOf(const compute::Graph &graph);

} // namespace tensorgraft
