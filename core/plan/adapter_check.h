#pragma once

#include "core/plan/mapping.h"

namespace tensorgraft {

/// Reports the `merge_lora` rules that contradict their adapter, and the tensors of an adapter that are not
/// merged although its base is there. Those are taken out of the mapping. An adapter brings
/// its tokenizer. `seen` is the source as the rules saw it.
void checkAdapters(const PlanRequest &request, const Rooted &seen, Mapping &mapping, Plan &plan);

} // namespace tensorgraft
