#pragma once

#include "core/model/plain_view.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

class RecipeScope;

/// The weights that some rule handles part by part: it takes or names a part otherwise than it would the
/// plain weight. `scope` sees the source as it is stored.
std::unordered_set<const PartedWeight *> weightsWithNamedParts(const Recipe &recipe, const RecipeScope &scope,
                                                               const PlainView &source);

/// What the first rule that fits a weight's plain key would do with it.
struct Claim {
    int rule = -1;
    /// Empty when the rule drops it.
    std::string newKey;
};

/// For the weights that the rules did not see as one.
std::unordered_map<const PartedWeight *, Claim>
claimsOnUnfolded(const Recipe &recipe, const RecipeScope &scope, const PlainView &source);

} // namespace tensorgraft
