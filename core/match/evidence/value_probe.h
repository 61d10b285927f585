#pragma once

#include "core/match/evidence/value_pool.h"

namespace tensorgraft::matching {

/// Whether the target seems to hold the source's values. However large the models are, and whatever they
/// hold, this takes 64 MiB of small tensors and the starts of a few thousand others.
bool sharesValues(ValuePools &pools, const Context &context);

} // namespace tensorgraft::matching
