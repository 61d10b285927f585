#pragma once

#include "core/ops/op.h"

// The two orders of a fused query, key and value projection, for the ops that are each other's inverse.
namespace tensorgraft {

std::vector<OpArgument> fusedQkvArguments();
Tensors deinterleaveQkv(const OpCall &call);
Tensors interleaveQkv(const OpCall &call);

} // namespace tensorgraft
