#pragma once

#include "core/checkpoint/root.h"
#include "core/compute/graph.h"
#include "core/run/keyed_tensors.h"

#include <map>

namespace tensorgraft {

/// One run of a model that cannot be run here.
struct RecordedRun {
    /// For each value of the graph, or null. Inputs and outputs are always there.
    Tensors values;
};

/// A model's graph with its tensors. Making one from a `.pt2` file or a trace runs nothing.
struct Program {
    /// As the user gave it, for messages.
    std::string name;
    /// No node changes a value. Its parameters and buffers have the keys of `weights`: what a library does
    /// to them while it loads, such as stacking experts, is among the first nodes.
    compute::Graph graph;
    /// As the model's files have them, opened as openModel() does. Keys that the graph reads are there,
    /// perhaps as a weight in parts. Those of a student that was built by name may lack data.
    Rooted weights;
    /// By key: the graph's constants, and the buffers that the model makes itself when its files lack them.
    std::map<std::string, TensorPtr, std::less<>> constants;
    /// One for each of the graph's inputs: what it was exported with.
    KeyedTensors examples;
    /// Set for a stored trace, whose nodes only say what was done. Each has other inputs.
    std::vector<RecordedRun> runs;

    bool isRecorded() const { return !runs.empty(); }
};

using ProgramPtr = std::shared_ptr<const Program>;

} // namespace tensorgraft
