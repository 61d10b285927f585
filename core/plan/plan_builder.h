#pragma once

#include "core/plan/mapping.h"

namespace tensorgraft {

/// The dtype that is asked for if the draft is floating, if any is.
using AskedDType = std::function<std::optional<DType>(const Draft &)>;

/// Fills the plan's tensors and values from a mapping: settles dtypes and order, and checks each output
/// against the target. `firstSources` has, for each draft, the item of its first source, or null.
void buildOutputs(Mapping &mapping, const std::vector<const Item *> &firstSources, const Recipe &recipe,
                  const AskedDType &floatingDType, Plan &plan, const Context &context);

} // namespace tensorgraft
