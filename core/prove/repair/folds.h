#pragma once

#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// One of the student's layers as two of the teacher's: a product with the batch norm, the scale or the
/// adapter beside it. And the other way round, a batch norm that changes nothing but for a bias.
Candidates foldsFor(const Layer &layer, const Offers &offers, const Alignment &alignment);

} // namespace tensorgraft::proving
