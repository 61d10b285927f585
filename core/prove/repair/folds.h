#pragma once

#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// The folds that no derived layer gives: adapters, weight norms, sums of tables, and a batch norm as a scale
/// and a shift. And the other way round, a batch norm that changes nothing but for a bias.
Candidates foldsFor(const Layer &layer, const Offers &offers, const Alignment &alignment);

} // namespace tensorgraft::proving
