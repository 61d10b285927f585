#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/pairing.h"

namespace tensorgraft::matching {

/// For layers that belong together, though no move of elements makes one of the other: resizes a position
/// table or inflates a kernel. Empty when the pairing calls for neither. Always in doubt, since the shapes do
/// not say how the values should be made.
TensorLinks resizingLinks(const ModelPair &models, LayoutFinder &layouts, const Pairing &pairing,
                          const Context &context);

/// Resizes the bias tables that both models have under one key. It comes before the search, since a table of
/// another stage may have just the wanted shape.
TensorLinks linksOfResizedNamesakes(const ModelPair &models, const Taken &taken, const Context &context);

} // namespace tensorgraft::matching
