#include "core/plan/diagnostics.h"

#include "core/base/problem_kinds.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {

bool isFatal(const Diagnostic &diagnostic)
{
    return diagnostic.isProblem() && !isAllowable(diagnostic.kind);
}

bool hasFatal(const Diagnostics &diagnostics)
{
    return std::ranges::any_of(diagnostics, isFatal);
}

bool failsRequirement(const Diagnostics &diagnostics)
{
    return std::ranges::find(diagnostics, "requirement", &Diagnostic::kind) != diagnostics.end();
}

Diagnostic ruleProblem(const Recipe &recipe, int rule, std::string kind, const std::string &what)
{
    const std::vector<std::string> &from = recipe.rules[rule].from;
    return {.kind = std::move(kind),
            .message = from.empty() ? "the table of renames " + what
                                    : fmt::format("the rule for {} {}", listSome(from, 2), what),
            .rule = rule,
            .line = recipe.rules[rule].line};
}

void summarise(Diagnostics &diagnostics, Diagnostic::Severity severity, std::string kind,
               const std::vector<std::string> &keys, std::string_view noun, std::string_view what,
               std::string_view after)
{
    if (!keys.empty()) {
        diagnostics.push_back(
            {severity, std::move(kind),
             fmt::format("{} {}: {}{}", counted(std::ssize(keys), noun), what, listSome(keys), after)});
    }
}

} // namespace tensorgraft
