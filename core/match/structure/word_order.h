#pragma once

#include "core/match/structure/repeated_layers.h"

// The order that words such as `pre`, `post`, `input` and `final` give to layers of one shape.
namespace tensorgraft::matching {

/// Below zero for words that put a layer early, above for late.
int shiftOf(const Words &words);

/// Ranks the peers whose names say where they stand. Their ranks by numbers must be known.
void rankByWords(const std::vector<RepeatedLayer *> &peers, const Context &context);

} // namespace tensorgraft::matching
