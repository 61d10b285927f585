#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// A tokenizer that was saved with an adapter is the one that it was trained with: it may name reserved
/// tokens, or have another end token or chat template. So the output gets it, with its ids of special tokens.
void takeAdaptersTokenizer(const PlanRequest &request, Plan &plan);

} // namespace tensorgraft
