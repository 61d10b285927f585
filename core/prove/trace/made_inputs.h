#pragma once

#include "core/prove/trace/dataflow.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft::proving {

/// As freshInputs(), but constant examples vary too where the graph shows what they are: tokens, a timestep,
/// a mask that selects nothing. Each would hide a part of the model.
KeyedTensors madeInputs(const KeyedTensors &examples, const Dataflow &flow, std::uint64_t seed);

} // namespace tensorgraft::proving
