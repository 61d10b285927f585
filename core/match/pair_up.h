#pragma once

#include "core/match/lexicon.h"
#include "core/match/neighbourhood.h"
#include "core/match/pairing.h"

namespace tensorgraft::matching {

/// The two models, and what is worked out about them once.
struct Models {
    Models(const std::vector<Entry> &sourceEntries, bool sourceIsOrdered,
           const std::vector<Entry> &targetEntries, bool targetIsOrdered)
        : source(sourceEntries, sourceIsOrdered), target(targetEntries, targetIsOrdered),
          lexicon(source, target)
    {
    }

    Outline source;
    Outline target;
    Lexicon lexicon;
    Fitter fitter;
};

/// What a pair of modules needs in order to be considered.
enum class Needs { Shapes, Names, ShapesAndNames };

/// Pairs the modules as one assignment: first whole slots of the repeated blocks, then with fewer and fewer
/// numbers blanked, and at last what is left one by one. Adds the pairs to `anchors`.
std::vector<Pairing> pairUp(Models &models, Modules sources, Modules targets, Anchors &anchors, Needs needs,
                            const Context &context);

} // namespace tensorgraft::matching
