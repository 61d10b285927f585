#pragma once

#include "core/recipe/recipe.h"

// Writes recipe text that parses back to what was given.
namespace tensorgraft {

/// On one line, quoted only where YAML would misread it; valid inside `[]` and `{}` too.
std::string formatYaml(const Value &value);

/// "permute: [1, 0]": what follows the dash of an entry in `ops`, without its `when`.
std::string formatOp(const OpStep &step);

/// One entry of `rules`, its dash `indent` spaces in, with its comment above and a newline at the end.
std::string formatRule(const Rule &rule, int indent = 2);

/// A new recipe: the version, description, params, lets, roots, rules, `unmatched`, `allow` and `output` of
/// `recipe`.
std::string formatRecipe(const Recipe &recipe);

/// A key, or any text, as a pattern or a template that stands for exactly that text.
std::string escapePlaceholders(std::string_view text);

} // namespace tensorgraft
