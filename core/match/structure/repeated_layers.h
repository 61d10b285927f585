#pragma once

#include "core/match/structure/layer_tree.h"

namespace tensorgraft::matching {

/// "The second of three".
struct Ordinal {
    int rank = 0;
    int of = 1;
};

/// One place in a repeated block: the layers whose names differ only in the blanked numbers. Its peers are
/// the other repeated layers of the same model that no shape tells apart from it.
struct RepeatedLayer {
    /// With `#` for the blanked numbers.
    std::string name;
    /// By their numbers.
    Layers instances;
    std::size_t blanks = 0;
    /// Of all the instances' main tensors.
    std::uint64_t elements = 0;
    /// How many instances in a row differ only in the last blanked number; 0 when that varies.
    std::size_t run = 0;

    /// Among peers that differ only in the numbers within a block, or in words such as `before`.
    Ordinal inBlock;
    /// For a norm: whether words gave it that rank. Where they leave its place open although its name seems
    /// to state it, the names of all the norms of its block.
    bool isRankedByWords = false;
    std::string unplacedAmong;
    /// Among peers that differ only in the numbers of their blocks.
    Ordinal acrossBlocks;
    /// Among peers that differ in any numbers.
    Ordinal overall;
    /// Among all peers, by the file's order or else the usual one: a guess.
    Ordinal likely;
    /// The ranks among all peers that the numbers in their names leave possible.
    int earliest = 0;
    int latest = 0;

    const Layer &first() const { return *instances.front(); }
};

/// Blanks at most `depth` numbers of each name. The result is in the model's likely order.
std::vector<RepeatedLayer> repeatedLayersOf(const Layers &layers, std::size_t depth, bool orderHasMeaning,
                                            const Context &context);

/// Siblings that the other model may hold as one tensor.
struct Fusion {
    /// Indices of repeated layers, in the usual order.
    std::vector<int> parts;
    /// What each part is; empty when only their shapes are alike.
    Words words;
};

std::vector<Fusion> fusionsOf(const std::vector<RepeatedLayer> &repeatedLayers, const Context &context);

} // namespace tensorgraft::matching
