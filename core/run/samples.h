#pragma once

#include "core/run/keyed_tensors.h"

#include <span>

namespace tensorgraft {

/// The names under which `label` stores a batch.
constexpr std::string_view inputKey = "input";
constexpr std::string_view targetKey = "target";

/// A model's inputs: lazy tensors whose first axis counts the samples. One of rank 0 goes with every sample.
struct Samples {
    KeyedTensors inputs;
    std::int64_t count = 0;
    /// What messages call them, and the file if there is one.
    std::string origin;
    CheckpointPtr file;
    /// The file's tensors, with a list of samples stacked, and the key of each of `inputs`.
    KeyedTensors stored;
    std::vector<std::string> usedKeys;
    /// For a model's own examples, which need no common first axis: they go through it together, as they are.
    bool isOneCall = false;

    Samples subset(std::span<const std::int64_t> indices) const;
};

/// Throws Error unless there is a sample, and all inputs have as many.
Samples samplesOf(KeyedTensors inputs, std::string origin);

/// `choices` are `KEY` or `NAME=KEY`. Without any, the inputs are those inside the file's container
/// `input`, or else all its tensors but `target` and `except`.
Samples readSamples(const std::string &path, const std::vector<std::string> &choices, const Context &context,
                    const std::string &except = {});

/// Each of `shapes` is `[NAME=]SIZE,SIZE,…[:LIMIT]`: standard normal float32, or int64 below the limit.
Samples randomSamples(const std::vector<std::string> &shapes, std::int64_t seed);

/// The tensors of a file, where a list of dicts, one for each sample, is stacked into one dict.
KeyedTensors batchIn(const Checkpoint &file);

/// Inputs that go through a model together, as they are.
Samples oneCallWith(KeyedTensors inputs, std::string origin);
/// Whether each has a first axis, and of that size.
bool countSamples(const KeyedTensors &tensors, std::int64_t samples);
/// Along the first axis. The batches have the same tensors.
KeyedTensors joinedBatches(const std::vector<KeyedTensors> &batches);

/// Those positions of the first axis.
TensorPtr rowsOf(const TensorPtr &tensor, std::span<const std::int64_t> indices);

} // namespace tensorgraft
