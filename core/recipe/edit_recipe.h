#pragma once

#include "core/recipe/recipe.h"

// Patches a recipe's text, keeping its comments and layout. Each patch is parsed again and must say
// exactly what was asked for; otherwise it throws Error, as it does for a result that is no valid recipe.
namespace tensorgraft {

/// `position` is an index into the rules, or their number to append.
Recipe insertRules(const Recipe &recipe, std::size_t position, const std::vector<Rule> &rules);
Recipe replaceRule(const Recipe &recipe, std::size_t index, const Rule &rule);
/// Leaves the rest of the rule as it is written. A rule without a doubt is no error.
Recipe removeDoubt(const Recipe &recipe, std::size_t index);
/// The comment lines directly above a rule go with it.
Recipe removeRules(const Recipe &recipe, std::vector<std::size_t> indices);
/// Afterwards the rule has the index `to`.
Recipe moveRule(const Recipe &recipe, std::size_t from, std::size_t to);

/// `path` leads through maps, which are made where they are missing: {"output", "dtype"}.
Recipe setField(const Recipe &recipe, const std::vector<std::string> &path, const Value &value);
/// Also removes the maps that this leaves empty. A field that is absent is no error.
Recipe removeField(const Recipe &recipe, const std::vector<std::string> &path);

} // namespace tensorgraft
