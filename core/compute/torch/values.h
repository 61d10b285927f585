#pragma once

#include "core/compute/script.h"

#include <ATen/core/function_schema.h>

// Arrays as the containers that a model takes, and what it returns as tensors.
namespace tensorgraft::compute {

/// Without `self`.
std::vector<Argument> argumentsOf(const c10::FunctionSchema &forward);

struct Inputs {
    /// Copies, since a model may change them.
    std::vector<c10::IValue> values;
    /// Whether the batch became a list of samples.
    bool isListOfSamples = false;
};

Inputs inputsFor(const c10::FunctionSchema &forward, const Call &call, at::Device device);

using Outputs = std::vector<std::pair<std::string, at::Tensor>>;

/// Real and dense, and named as in Evaluation. A list with a tensor for each sample is stacked.
Outputs outputsOf(const c10::IValue &result, std::int64_t samples, bool tookListOfSamples);

} // namespace tensorgraft::compute
