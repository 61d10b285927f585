#pragma once

#include "core/recipe/recipe.h"

namespace tensorgraft {

/// A change to the recipe that would make one of A's tensors equal B's. Keys are relative to the roots.
struct Mend {
    /// The source tensors that it is made of.
    std::vector<std::string> sources;
    /// The index of the rule that makes it, or -1 when no rule takes its source.
    int rule = -1;
    /// The key that it has now, and the one that it has in B. They differ for a rename.
    std::string key;
    std::string targetKey;
    /// To run after the rule's own ops. Empty for a plain rename.
    std::vector<OpStep> ops;
};

using Mends = std::vector<Mend>;

} // namespace tensorgraft
