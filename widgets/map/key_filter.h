#pragma once

#include "widgets/document/mapped_plan.h"

#include <bitset>

namespace tensorgraft {

/// Which rows of a tree are shown.
struct KeyFilter {
    /// None means all.
    std::bitset<statusCount> statuses;
    /// Words that must all match: a part of the key, a dtype, a size, or sizes in a row such as `768x3072`.
    std::string search;
    bool foldsLayers = false;

    bool narrows() const { return statuses.any() || !search.empty(); }
    /// A search may be for one layer, so it unfolds them.
    bool folds() const { return foldsLayers && search.empty(); }
    /// For each row, whether it is a leaf that passes or holds one. Folding is left aside.
    std::vector<bool> passing(const MappedSide &side) const;

    bool operator==(const KeyFilter &) const = default;
};

} // namespace tensorgraft
