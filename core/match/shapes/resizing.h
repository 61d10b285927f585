#pragma once

#include "core/match/match.h"
#include "core/match/shapes/pairing_links.h"

// For layers that belong together, though no move of elements makes one of the other.
namespace tensorgraft::matching {

/// Resizes a position table or inflates a kernel; empty when the pairing calls for neither. Always in doubt,
/// since the shapes do not say how the values should be made.
TensorLinks resizingLinks(ModelPair &models, const Pairing &pairing);

/// Whether the target is the last layer of a model with another number of classes.
bool isNewHead(const Layer &from, const Layer &to);

/// Groups the pairings by what their shapes have in common.
std::vector<Mismatch> mismatchesOf(const std::vector<Pairing> &pairings);

} // namespace tensorgraft::matching
