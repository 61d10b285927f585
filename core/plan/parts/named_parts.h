#pragma once

#include "core/model/plain_view.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

class RecipeScope;

/// The weights that some rule handles part by part: it takes or names a part otherwise than it would the
/// plain weight. `scope` sees the source as it is stored.
std::unordered_set<const PartedWeight *> weightsWithNamedParts(const Recipe &recipe, const RecipeScope &scope,
                                                               const PlainView &source);

} // namespace tensorgraft
