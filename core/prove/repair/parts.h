#pragma once

#include "core/prove/repair/patterns.h"

namespace tensorgraft::proving {

/// The parts of `whole` along that axis that have the layer's size. `hints` are the layer's.
Patterns partsOf(const Pattern &whole, std::size_t axis, const Layer &layer, const Hints &hints,
                 const Side &teacher);
/// For a layer that is larger along that axis: repeated heads, and a table with more rows.
Patterns enlargementsOf(const Pattern &whole, std::size_t axis, const Layer &layer, const Hints &hints);

} // namespace tensorgraft::proving
