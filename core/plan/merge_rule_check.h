#pragma once

#include "core/plan/mapping.h"

namespace tensorgraft {

/// Reports the `merge_lora` rules that contradict their adapter. Returns the alpha tensors that they were
/// held against, which have so served.
std::unordered_set<const Tensor *> checkMergeRules(const PlanRequest &request, const Mapping &mapping,
                                                   Plan &plan);

} // namespace tensorgraft
