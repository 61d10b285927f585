#pragma once

#include "core/match/assign/candidates.h"
#include "core/match/assign/sinkhorn.h"

// Which of the chosen pairs are sure.
namespace tensorgraft::matching {

/// A pair with a smaller share of its layers is in doubt.
constexpr double sureShare = 0.92;

/// The candidates' offers and shares by the evidence alone, and the offers for each item.
struct Assignment {
    std::vector<Offer> offers;
    std::vector<double> shares;
    std::vector<std::vector<std::size_t>> offersFor;
};

/// The chosen candidates, with their evidence, doubts and rivals.
std::vector<Pairing> judgePairs(const Candidates &candidates, const std::vector<std::size_t> &chosen,
                                const Assignment &assignment, Lexicon &lexicon, const Context &context);

} // namespace tensorgraft::matching
