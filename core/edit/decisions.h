#pragma once

#include "core/recipe/recipe.h"

// What the user decides about suggestions and problems, as changes to a recipe.

namespace tensorgraft {

/// Equal for rules that do the same, whatever their comments and doubts.
std::string identityOf(Rule rule);

enum class OnDoubt {
    /// For rules that were accepted unread.
    Keep,
    /// The user has looked at each.
    Settle,
};

/// Appends the rules that the recipe does not have yet.
Recipe acceptRules(const Recipe &recipe, std::vector<Rule> rules, OnDoubt onDoubt);

/// Adds a kind of problem to the recipe's `allow`.
Recipe allowKind(const Recipe &recipe, const std::string &kind);

} // namespace tensorgraft
