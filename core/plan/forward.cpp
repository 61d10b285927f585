#include "core/base/text.h"
#include "core/plan/diagnostics.h"
#include "core/plan/mapping.h"
#include "core/plan/rename_checks.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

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

/// A rule for whatever is left cannot be misspelt, and nothing may be left. One that renames or changes
/// the rest is not such: it may have been meant to follow the earlier rules.
bool isCatchAll(const CompiledRule &compiled, const RecipeScope &scope)
{
    const Rule &rule = *compiled.rule;
    return compiled.takesTheRest() && compiled.patterns[0].parts.size() == 1 &&
           compiled.patterns.size() == 1 &&
           (fills(rule) ? scope.target() != nullptr
                        : rule.to.empty() && rule.rename.empty() && rule.ops.empty());
}

/// Why a rule matches nothing, and what to do.
std::string adviceFor(const CompiledRule &compiled, const RecipeScope &scope)
{
    const bool isFill = fills(*compiled.rule);
    if (isFill && !scope.target())
        return ", since there is no target; give one with --target";
    const Rooted &side = isFill ? *scope.target() : *scope.source();
    std::string fitting;
    for (const Pattern &pattern : compiled.patterns) {
        scope.finderFor(side).visitCandidates(pattern, [&](const Item &item) {
            std::optional<Bindings> bindings =
                fitting.empty() ? pattern.match(side.keyOf(item)) : std::nullopt;
            if (bindings && (!compiled.solve || compiled.solve(*bindings)))
                fitting = side.keyOf(item);
            return fitting.empty();
        });
    }
    if (fitting.empty())
        return fmt::format(" in the {}; correct it", isFill ? "target" : "source");
    return fmt::format(": {} fits, but {}{}; change that", fitting,
                       isFill ? "is filled already" : "an earlier rule takes it",
                       compiled.when ? " or it fails the `when`" : "");
}

void checkMatchCount(const Recipe &recipe, const CompiledRule &compiled, const RecipeScope &scope,
                     Mapping &mapping)
{
    const Rule &rule = *compiled.rule;
    const std::int64_t count = mapping.matchCounts[compiled.index];
    if ((count > 0 && rule.expect.isNull()) || compiled.isSwitchedOff(scope))
        return;
    if (!rule.expect.isNull()) {
        const std::int64_t expected = evaluate(parseValueTemplate(rule.expect), scope).asInteger();
        if (count != expected && !(count == 0 && rule.optional)) {
            mapping.diagnostics.push_back(
                ruleProblem(recipe, compiled.index, "expect",
                            fmt::format("matches {}, and expects {}", counted(count, "tensor"), expected)));
        }
    } else if (!rule.optional && !mapping.excused.contains(compiled.index) &&
               !compiled.isAboutOptionalTensors() && !isCatchAll(compiled, scope)) {
        mapping.diagnostics.push_back(ruleProblem(
            recipe, compiled.index, "no_match",
            fmt::format("matches nothing{}, or mark the rule `optional: true`", adviceFor(compiled, scope))));
    }
}

} // namespace

Mapping mapForward(const Recipe &recipe, const RecipeScope &scope, bool hasOneSource)
{
    Mapper mapper(recipe, scope, *scope.source(), scope.target(), hasOneSource);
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
    checkRenames(recipe, rules, scope, mapping);
    mapper.settleUnmatched(recipe.unmatched);
    mapper.fillTies();
    for (const CompiledRule &rule : rules) {
        scope.throwIfStopped();
        try {
            if (fills(*rule.rule))
                mapper.fill(rule);
            checkMatchCount(recipe, rule, scope, mapping);
        } catch (const Error &error) {
            mapper.report(rule, {}, error);
        }
    }
    mapper.fillTies();
    mapping.addTold();
    return std::move(mapping);
}

} // namespace tensorgraft
