#pragma once

#include "core/plan/parts/part_drafts.h"

namespace tensorgraft {

/// Whether the `keep` or `init` rule with that index fits a key.
using RuleFits = std::function<bool(int rule, const std::string &key)>;

/// With a target: what fills a weight that the target stores in parts becomes those parts.
std::vector<PlainDraft> withTargetParts(std::vector<PlainDraft> drafts, const PlainView &target,
                                        PartDrafter &drafter, const RuleFits &fits, Mapping &mapping,
                                        Plan &plan);

} // namespace tensorgraft
