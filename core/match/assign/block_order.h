#pragma once

#include "core/match/shapes/pairing.h"

#include <span>

// Which block of one model is which of the other, where the numbers leave that open.
namespace tensorgraft::matching {

/// Where both models have one run of equal blocks and one has more, the layers of the first blocks of each.
std::optional<std::array<Layers, 2>> toSameDepth(std::array<Layers, 2> layers);

/// Puts pairings that were made of those in doubt, with the last blocks of `all` as their rivals.
void doubtFirstBlocks(std::span<Pairing> pairings, const std::array<Layers, 2> &all, const Context &context);

/// Like layers are paired in rising order. Where the shapes show that some run the other way, none is sure.
void doubtReversedBlocks(std::vector<Pairing> &pairings, const Context &context);

/// Gives each pairing the doubt about the numbers of its layers, with their stand-ins as its rival.
void doubtNumbering(std::vector<Pairing> &pairings, const Context &context);

} // namespace tensorgraft::matching
