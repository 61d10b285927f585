#pragma once

#include "core/diff/explain.h"

namespace tensorgraft {

/// A guess at how A's elements were moved to B's places.
struct Rearrangement {
    Explanation explanation;
    /// A after the move: lazy, and of B's shape.
    TensorPtr moved;
};

/// The transpositions and reshapes that give `a` this shape, the plainest first, and none that keeps it as it
/// is.
std::vector<Rearrangement> layoutsOf(const TensorPtr &a, const Shape &shape);

/// An order of the positions along one axis under which the fingerprints of A's slices are those of B's.
/// The two have one shape and one real dtype. `original` is what the result moves: `a` before it was cast.
std::optional<Rearrangement> findRowOrder(const Tensor &a, const Tensor &b, const TensorPtr &original,
                                          const Context &context);

} // namespace tensorgraft
