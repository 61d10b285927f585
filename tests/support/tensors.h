#pragma once

#include "core/checkpoint/checkpoint.h"

#include <string>
#include <vector>

namespace tensorgraft::testing {

TensorPtr floats(Shape shape, const std::vector<float> &values);
/// float32 elements start, start + 1, …
TensorPtr counting(Shape shape, float start = 0);
/// Seeded float32 elements from a standard normal distribution.
TensorPtr noise(Shape shape, unsigned seed);
std::vector<float> valuesOf(const TensorPtr &tensor);
std::string elementsOf(const Tensor &tensor);

using NamedTensors = std::vector<std::pair<std::string, TensorPtr>>;
/// A flat checkpoint in memory.
CheckpointPtr checkpointOf(const NamedTensors &tensors);

/// What the Error that `action` throws says, or "no error".
std::string errorOf(const std::function<void()> &action);

} // namespace tensorgraft::testing
