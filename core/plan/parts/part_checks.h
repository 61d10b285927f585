#pragma once

#include "core/plan/parts/named_parts.h"
#include "core/plan/plan.h"

// For the weights that rules handle part by part, and those that cannot be decoded.

namespace tensorgraft {

/// How a recipe has dealt with them.
struct PartHandling {
    const Recipe &recipe;
    /// Those of which some rule names a part.
    const std::unordered_set<const PartedWeight *> &named;
    std::unordered_map<const PartedWeight *, Claim> claims;
    /// Whether a stored key is dropped with all the rest, and not by a rule for it.
    std::function<bool(const std::string &)> isSwept;
};

/// Reports a part that is cast, changed, dropped or left behind by itself. The outputs must be known. Without
/// a target, adds the weights that stay whole to Plan::composites.
void checkStoredParts(const PlainView &source, const PartHandling &handling, std::optional<DType> dtype,
                      Plan &plan);

} // namespace tensorgraft
