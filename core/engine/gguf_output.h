#pragma once

#include "core/engine/conversion.h"

namespace tensorgraft {

/// Turns the conversion's output into what a GGUF file holds: from a GGUF source or target with its entries,
/// and from anything else by way of the folder that the plan would write. `origin` may be null.
void layOutGguf(const Plan &plan, const PlanRequest *origin, Conversion &conversion, const Context &context);

/// For a plan that keeps a GGUF model's tensors as they are stored, the plan of the folder that transformers
/// loads. Nothing for any other source.
std::optional<Plan> planFolderOfGguf(const Plan &plan, std::optional<DType> dtype, const Context &context);

} // namespace tensorgraft
