#pragma once

#include "core/prove/repair/patterns.h"

namespace tensorgraft::proving {

/// Several of the teacher's layers that together have the layer's size, in each order and grouping.
Patterns joinsFor(const Layer &layer, const Offers &offers, const Offers &derived, const Hints &hints);

} // namespace tensorgraft::proving
