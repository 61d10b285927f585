#pragma once

#include "core/match/evidence/steps.h"
#include "core/match/evidence/tensor_link.h"
#include "core/match/shapes/recurrent/cell.h"

namespace tensorgraft::matching {

/// Some tensors of one cell, and the ops that make some of another from them.
struct CellMove {
    /// Empty for a bias that must be zero.
    Keys from;
    Keys to;
    Steps ops;
    Words done;
    /// Whether a part of a bias reaches no output.
    bool losesBias = false;
};

/// Between cells of one kind and size, with every source in at most one move. The keys do not depend on the
/// cells' guesses.
std::vector<CellMove> movesBetween(const Cell &from, const Cell &to);

} // namespace tensorgraft::matching
