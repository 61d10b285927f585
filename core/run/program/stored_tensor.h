#pragma once

#include "core/compute/interpreter.h"
#include "core/run/program/program.h"

namespace tensorgraft {

/// The lazy tensor for one of the graph's stored values, in the graph's dtype: from `weights`, where a weight
/// in parts has its plain key, or else from `constants`. It may lack data. Throws Error when there is none of
/// that shape.
TensorPtr storedTensor(const Program &program, const compute::Graph::Stored &stored);

/// Reads through `context`, which is copied.
compute::ElementReader readerOf(TensorPtr tensor, const Context &context);

} // namespace tensorgraft
