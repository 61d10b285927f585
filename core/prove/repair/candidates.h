#pragma once

#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// What the layer's weights could be, from the offers and by their shapes alone: whole tensors, parts, joins,
/// folds and constants. The cheapest first.
Candidates candidatesFor(const Layer &layer, const Offers &offers, const Offers &derived,
                         const Alignment &alignment);

} // namespace tensorgraft::proving
