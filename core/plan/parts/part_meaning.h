#pragma once

#include "core/model/plain_view.h"
#include "core/plan/mapping.h"

namespace tensorgraft {

/// Rules may fill a quantised weight of the target part by part, but its config says how they are read. Makes
/// those drafts tell a problem, while they are written, if the target would misread them. `parts` has one for
/// each part, with a tensor that is made from `source`.
void guardMeaning(const PartedWeight &weight, const std::vector<Draft *> &parts, const PlainView &source);

/// Whether both models rotate their activations, or neither does. No part shows it.
bool areRotatedAlike(const PartedWeight &a, const PartedWeight &b);

} // namespace tensorgraft
