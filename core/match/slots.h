#pragma once

#include "core/match/outline.h"

namespace tensorgraft::matching {

/// "The second of three".
struct Ordinal {
    int rank = 0;
    int of = 1;
};

/// One place in a repeated block: the modules whose names differ only in the blanked numbers. Its peers are
/// the other slots of the same model that no shape tells apart from it.
struct Slot {
    /// With `#` for the blanked numbers.
    std::string name;
    /// By their numbers.
    Modules instances;
    std::size_t blanks = 0;
    /// Of all the instances' main tensors.
    std::uint64_t elements = 0;
    /// How many instances in a row differ only in the last blanked number; 0 when that varies.
    std::size_t run = 0;

    /// Among peers that differ only in the numbers within a block, or for norms in words such as `before`.
    Ordinal inBlock;
    /// Among peers that differ only in the numbers of their blocks.
    Ordinal acrossBlocks;
    /// Among peers that differ in any numbers.
    Ordinal overall;
    /// Among all peers, by the file's order or else the usual one: a guess.
    Ordinal likely;
    /// The ranks among all peers that the numbers in their names leave possible.
    int earliest = 0;
    int latest = 0;

    const Module &first() const { return *instances.front(); }
};

/// Blanks at most `depth` numbers of each name. The result is in the model's likely order.
std::vector<Slot> slotsOf(const Modules &modules, std::size_t depth, bool orderHasMeaning);

/// Siblings that the other model may hold as one tensor.
struct Fusion {
    /// Indices of slots, in the usual order.
    std::vector<int> parts;
    /// What each part is; empty when only their shapes are alike.
    Words words;
};

std::vector<Fusion> fusionsOf(const std::vector<Slot> &slots);

} // namespace tensorgraft::matching
