#pragma once

#include "core/diff/difference.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// The teacher's output and the student's. One that has no partner stands beside a null tensor.
using OutputPairs = std::vector<std::pair<KeyedTensor, KeyedTensor>>;

/// In the teacher's order. Outputs are paired by name, and then those whose values agree. What is left on
/// both sides must not pass for outputs that only one model has, so it is paired too: in order where the
/// sizes are equal, and whatever the sizes where it holds both models' first outputs or no pair so far tells
/// anything.
OutputPairs pairOutputs(KeyedTensors teacher, KeyedTensors student, const Tolerance &tolerance,
                        const Context &context = {});

} // namespace tensorgraft
