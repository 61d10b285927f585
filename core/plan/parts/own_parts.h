#pragma once

#include "core/plan/parts/part_drafts.h"

namespace tensorgraft {

/// Without a target: a weight goes back into its own parts, unless `dtype` or a rule needs it plain. Adds
/// those that do to Plan::composites.
std::vector<PlainDraft> withOwnParts(std::vector<PlainDraft> drafts, const PlainView &source,
                                     PartDrafter &drafter, std::optional<DType> dtype, Mapping &mapping,
                                     Plan &plan);

/// Adds to Plan::composites the same weight under other keys.
void addComposite(Plan &plan, const PartedWeight &weight, std::string key,
                  const std::vector<std::string> &partKeys);

} // namespace tensorgraft
