#pragma once

#include "core/match/names/vocabulary.h"

namespace tensorgraft::matching {

/// What a layer's name says, apart from its numbers. Shared by all the layers that have it.
struct Meaning {
    Words words;
    /// Of the last segment that has any that are not generic.
    Words own;
    /// The segments as they are written, and the words of each.
    Words segments;
    std::vector<Words> bySegment;
};

/// `implied`, unless it is empty, is what the siblings show the last segment to mean.
Meaning meaningOfName(std::string_view name, const std::string &implied);

} // namespace tensorgraft::matching
