#include "core/base/text.h"
#include "core/plan/mapping.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

bool fills(const Rule &rule)
{
    return rule.kind == Rule::Kind::Keep || rule.kind == Rule::Kind::Init;
}

void checkRequirements(const Recipe &recipe, const RecipeScope &scope, Diagnostics &diagnostics)
{
    for (const Requirement &requirement : recipe.requirements) {
        std::string message = requirement.message.empty() ? "the recipe requires " + requirement.condition
                                                          : requirement.message;
        try {
            if (isTrue(evaluate(parseCondition(requirement.condition), scope)))
                continue;
        } catch (const Error &error) {
            message += fmt::format(" ({})", error.what());
        }
        diagnostics.push_back({.kind = "requirement", .message = message, .line = requirement.line});
    }
}

void checkMatchCount(const CompiledRule &compiled, const RecipeScope &scope, Mapping &mapping)
{
    const Rule &rule = *compiled.rule;
    const std::int64_t count = mapping.matchCounts[compiled.index];
    if ((count > 0 && rule.expect.isNull()) || compiled.isSwitchedOff(scope))
        return;
    const std::string subject = fmt::format("the rule for {}", listSome(rule.from, 2));
    if (!rule.expect.isNull()) {
        const std::int64_t expected = evaluate(parseValueTemplate(rule.expect), scope).asInteger();
        if (count != expected && !(count == 0 && rule.optional)) {
            mapping.diagnostics.push_back(
                {Severity::Problem,
                 "expect",
                 fmt::format("{} matches {}, and expects {}", subject, counted(count, "tensor"), expected),
                 {},
                 {},
                 compiled.index,
                 rule.line});
        }
    } else if (!rule.optional) {
        const std::string_view why = !fills(rule)     ? ""
                                     : scope.target() ? " that is still unfilled"
                                                      : ", since there is no target";
        mapping.diagnostics.push_back({Severity::Warning,
                                       "no_match",
                                       fmt::format("{} matches nothing{}", subject, why),
                                       {},
                                       {},
                                       compiled.index,
                                       rule.line});
    }
}

} // namespace

Mapping mapForward(const Recipe &recipe, const RecipeScope &scope)
{
    Mapper mapper(recipe, scope, *scope.source(), scope.target());
    Mapping &mapping = mapper.mapping();
    checkRequirements(recipe, scope, mapping.diagnostics);
    // What the rules would add to a failed requirement is only its consequences.
    if (!mapping.diagnostics.empty())
        return std::move(mapping);

    const std::vector<CompiledRule> rules = mapper.compileRules();
    for (const CompiledRule &rule : rules) {
        if (!fills(*rule.rule))
            mapper.take(rule);
    }
    mapper.settleUnmatched(recipe.unmatched);
    mapper.fillTies();
    for (const CompiledRule &rule : rules) {
        try {
            if (fills(*rule.rule))
                mapper.fill(rule);
            checkMatchCount(rule, scope, mapping);
        } catch (const Error &error) {
            mapper.report(rule, {}, error);
        }
    }
    mapping.addTold();
    return std::move(mapping);
}

} // namespace tensorgraft
