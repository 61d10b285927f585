#pragma once

#include "core/match/names/lexicon.h"
#include "core/match/shapes/pairing.h"
#include "core/match/structure/neighbourhood.h"

namespace tensorgraft::matching {

/// The two models, and what is worked out about them once.
struct ModelPair {
    ModelPair(const std::vector<Entry> &sourceEntries, bool sourceIsOrdered,
              const std::vector<Entry> &targetEntries, bool targetIsOrdered)
        : source(sourceEntries, sourceIsOrdered), target(targetEntries, targetIsOrdered),
          lexicon(source, target)
    {
    }

    LayerTree source;
    LayerTree target;
    Lexicon lexicon;
    LayoutFinder layouts;
};

/// What a pair of layers needs in order to be considered.
enum class Needs { Shapes, Names, ShapesAndNames };

/// Pairs the layers as one assignment: first whole repeated layers of the repeated blocks, then with fewer
/// and fewer numbers blanked, and at last what is left one by one. Adds the pairs to `anchors`.
std::vector<Pairing> searchPairings(ModelPair &models, Layers sources, Layers targets, Anchors &anchors,
                                    Needs needs, const Context &context);

} // namespace tensorgraft::matching
