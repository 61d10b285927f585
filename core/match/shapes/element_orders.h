#pragma once

#include "core/match/evidence/doubt.h"
#include "core/match/evidence/steps.h"
#include "core/match/names/numbered_key.h"
#include "core/match/names/vocabulary.h"
#include "core/tensor/shape.h"

// Alternatives to a chain of ops that order the elements along an axis in another way. Each function gives
// none where the sizes rule its order out.
namespace tensorgraft::matching {

using Alternatives = std::vector<Alternative>;

/// A point in a chain at which there is one tensor, and that tensor's axis of outputs.
struct Seam {
    /// How many steps come before it.
    std::size_t position = 0;
    std::size_t axis = 0;
};

/// The chain with more steps at the seam.
Alternative withSteps(Steps ops, Seam seam, const Steps &more, Numbers headSizes = {});

/// Ends by flipping the kernel, which has that shape and layout by then.
Alternatives flipped(Steps ops, const Shape &shape, Layout layout);

/// Gathers the queries, keys and values, of those sizes, from a tensor that has them head by head, or else
/// stores them so.
Alternatives regroupedByHead(const Steps &ops, Seam seam, const Numbers &sizes, bool gathers);
/// The same for any order of the vocabulary.
Alternatives regrouped(const Steps &ops, Seam seam, const Numbers &sizes, bool gathers,
                       const Vocabulary::Order &order);

/// One for each order of equal blocks in an axis of that size.
Alternatives withBlocksSwapped(const Steps &ops, Seam seam, std::int64_t size,
                               const std::vector<Numbers> &orders);

/// Moves the parts that `rotates` marks to each of the `wanted` orders of rotary embedding.
Alternatives rotated(const Steps &ops, Seam seam, const Numbers &sizes, const std::vector<bool> &rotates,
                     const Words &wanted);

} // namespace tensorgraft::matching
