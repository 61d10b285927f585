#pragma once

#include "core/plan/parts/part_drafts.h"

namespace tensorgraft {

/// With a target: what fills a weight that the target stores in parts becomes those parts.
std::vector<PlainDraft> withTargetParts(std::vector<PlainDraft> drafts, const PlainView &target,
                                        PartDrafter &drafter, Mapping &mapping, Plan &plan);

} // namespace tensorgraft
