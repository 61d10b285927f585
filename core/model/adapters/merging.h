#pragma once

#include "core/model/adapters/adapter.h"

namespace tensorgraft {

struct Merging {
    /// All of the kind Merged. Every tensor of the adapters is a part of one; where it cannot be merged,
    /// that one has an obstacle. One for which there is no base has only the adapter's parts, and null
    /// settings.
    Composites composites;
    /// What the base must gain first: a head that it left out as tied, and that is so no longer.
    std::vector<Composite::Part> untied;
    /// Whether any module found its weight.
    bool hasBase = false;
};

/// Merges adapters, in their order, into the plain entries of a base, whose keys start with `prefix`. No
/// two of them all have the same key. Reads nothing.
Merging mergeAdapters(const std::vector<Composite::Part> &base, const std::string &prefix,
                      const ModelFolder &folder, const std::vector<Adapter> &adapters,
                      const Context &context);

} // namespace tensorgraft
