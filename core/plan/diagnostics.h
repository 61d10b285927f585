#pragma once

#include "core/base/diagnostic.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

/// Whether no output is possible. After any other problem the plan must still be whole.
bool isFatal(const Diagnostic &diagnostic);
bool hasFatal(const Diagnostics &diagnostics);

/// The rules have then not run, and whatever else is amiss is only a consequence.
bool failsRequirement(const Diagnostics &diagnostics);

/// A problem on the line of the rule with that index: "the rule for x.<p> <what>".
Diagnostic ruleProblem(const Recipe &recipe, int rule, std::string kind, const std::string &what);

/// "2 tensors <what>: a, b<after>"; nothing without keys.
void summarise(Diagnostics &diagnostics, Diagnostic::Severity severity, std::string kind,
               const std::vector<std::string> &keys, std::string_view noun, std::string_view what,
               std::string_view after = {});

} // namespace tensorgraft
