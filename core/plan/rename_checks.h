#pragma once

#include "core/plan/mapping.h"

namespace tensorgraft {

/// After the rules have run: the entries of a `rename` that change no key, and the keys that a table for
/// every key misses because an earlier rule took them.
void checkRenames(const Recipe &recipe, const std::vector<CompiledRule> &rules, const RecipeScope &scope,
                  Mapping &mapping);

} // namespace tensorgraft
