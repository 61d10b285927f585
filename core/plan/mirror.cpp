#include "core/base/text.h"
#include "core/plan/diagnostics.h"
#include "core/plan/reversal.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// Copies, and rules with `also`, give one tensor back several times; the first that worked stays.
void dropRepeats(const ForwardRun &run, const Rooted &converted, Mapping &mapping)
{
    const auto isCopy = [&](int rule) {
        return rule >= 0 && (run.recipe.rules[rule].also || run.recipe.rules[rule].to.size() > 1);
    };
    if (std::ranges::none_of(mapping.drafts, isCopy, &Draft::rule))
        return;
    std::unordered_map<std::string, std::size_t> positions;
    std::vector<Draft> kept;
    for (Draft &draft : mapping.drafts) {
        run.context.throwIfStopped();
        const std::size_t position =
            draft.flow.tensor ? positions.try_emplace(draft.key, kept.size()).first->second : kept.size();
        if (position == kept.size() || !(isCopy(draft.rule) || isCopy(kept[position].rule))) {
            kept.push_back(std::move(draft));
            continue;
        }
        compareCopies(draft.key, kept[position].flow, draft.flow);
        for (const std::string &key : draft.sources)
            mapping.dropped.insert(converted.find(key));
    }
    mapping.drafts = std::move(kept);
}

/// Unless the recipe copies, what no rule made did not come from the original. What `keep` and `init` added
/// is dropped, and anything else is left unused.
void removeCopies(const std::vector<CompiledRule> &rules, const RecipeScope &scope, const Rooted &converted,
                  Mapping &mapping)
{
    std::erase_if(mapping.drafts, [](const Draft &draft) { return draft.rule < 0; });
    for (const CompiledRule &rule : rules) {
        if (rule.rule->kind != Rule::Kind::Keep && rule.rule->kind != Rule::Kind::Init)
            continue;
        for (const Pattern &pattern : rule.patterns) {
            scope.finderFor(converted).visitCandidates(pattern, [&](const Item &item) {
                if (pattern.match(converted.keyOf(item)))
                    mapping.dropped.insert(&item);
                return true;
            });
        }
    }
}

void checkByRunningForward(const ForwardRun &run, const Rooted &converted, Mapping &mapping)
{
    std::vector<Child> children;
    std::unordered_map<std::string, const Draft *> madeFrom;
    for (const Draft &draft : mapping.drafts) {
        run.context.throwIfStopped();
        children.push_back({{draft.key}, tensorNode(draft.flow.tensor)});
        for (const std::string &key : draft.sources)
            madeFrom.try_emplace(key, &draft);
    }
    const Rooted original(std::make_shared<Checkpoint>(Contents{.tree = mapNode(std::move(children))}),
                          {std::string(wholeFile)});
    const Mapping forward = mapForward(run.recipe, run.scope(&original));
    if (failsRequirement(forward.diagnostics)) {
        std::ranges::copy(forward.diagnostics, std::back_inserter(mapping.diagnostics));
        return;
    }
    for (const Draft &draft : forward.drafts) {
        run.context.throwIfStopped();
        const auto restored = madeFrom.find(draft.key);
        if (restored != madeFrom.end() && restored->second->rule == draft.rule && draft.flow.tensor &&
            draft.flow.tensor->shape() == converted.findTensor(draft.key)->shape()) {
            madeFrom.erase(restored);
        }
    }
    for (const Item *item : converted.items()) {
        run.context.throwIfStopped();
        const auto doubted = madeFrom.find(std::string(converted.keyOf(*item)));
        if (doubted == madeFrom.end())
            continue;
        const Draft &draft = *doubted->second;
        mapping.diagnostics.push_back({Severity::Problem, "irreversible",
                                       fmt::format("{}: it would become {}, but the recipe does not turn "
                                                   "that back into it; give the original with --target",
                                                   doubted->first, draft.key),
                                       draft.key, doubted->first, draft.rule,
                                       draft.rule < 0 ? 0 : run.recipe.rules[draft.rule].line});
    }
    if (run.stamp || hasFatal(mapping.diagnostics))
        return;
    for (const Diagnostic &diagnostic : forward.diagnostics) {
        if (diagnostic.kind == "no_match" && run.recipe.rules[diagnostic.rule].kind == Rule::Kind::Move &&
            mapping.matchCounts[diagnostic.rule] == 0 && !mapping.excused.contains(diagnostic.rule)) {
            mapping.diagnostics.push_back(ruleProblem(
                run.recipe, diagnostic.rule, "no_match",
                "has made nothing that the source has; correct it, or mark the rule `optional: true`"));
        }
    }
    reportOtherRuns(run, original, forward, mapping.diagnostics);
}

/// A result with the keys and shapes that the stamp vouches for is the one original that fits.
void confirm(const ForwardRun &run, Mapping &mapping)
{
    std::vector<std::pair<std::string_view, const Tensor *>> restored;
    restored.reserve(mapping.drafts.size());
    for (const Draft &draft : mapping.drafts)
        restored.emplace_back(draft.key, draft.flow.tensor.get());
    std::erase_if(mapping.diagnostics, [](const Diagnostic &diagnostic) {
        return diagnostic.kind == "ambiguous" || diagnostic.kind == "incomplete";
    });
    if (digestOfShapes(std::move(restored), run.context) != run.stamp->sourceDigest) {
        mapping.diagnostics.push_back(
            {Severity::Problem, "irreversible",
             "the source's stamp shows that the original had other keys or shapes than the recipe alone "
             "gives back, as after an unequal concat; give the original with --target"});
    }
}

void reportDropped(const ForwardRun &run, const std::vector<CompiledRule> &rules, Diagnostics &diagnostics)
{
    constexpr std::string_view mend = "cannot come back; give the original with --target";
    if (run.stamp && run.stamp->leftOut) {
        if (*run.stamp->leftOut > 0) {
            diagnostics.push_back({Severity::Problem, "left_out",
                                   fmt::format("the recipe left out {} of the original, which {}",
                                               counted(*run.stamp->leftOut, "tensor"), mend)});
        }
        return;
    }
    for (const CompiledRule &rule : rules) {
        if (rule.rule->kind == Rule::Kind::Drop && !rule.isAboutBuffers())
            diagnostics.push_back(
                ruleProblem(run.recipe, rule.index, "left_out", fmt::format("drops what {}", mend)));
    }
    if (run.recipe.unmatched == Recipe::Unmatched::Drop)
        diagnostics.push_back(
            {Severity::Problem, "left_out", fmt::format("whatever `unmatched: drop` left out {}", mend)});
}

} // namespace

Mapping mirror(const ForwardRun &run, const Rooted &converted)
{
    const Recipe &recipe = run.recipe;
    const RecipeScope scope = run.scope(nullptr);
    Mapper mapper(recipe, scope, converted, nullptr);
    Mapping &mapping = mapper.mapping();
    std::vector<CompiledRule> rules = mapper.compileRules();
    std::erase_if(rules, [&](const CompiledRule &rule) { return rule.isSwitchedOff(scope); });
    std::vector<CompiledRule> mirrors;
    for (const CompiledRule &rule : rules) {
        try {
            if (rule.rule->kind == Rule::Kind::Move) {
                std::ranges::move(mirrorRule(rule, scope), std::back_inserter(mirrors));
            } else if (!rule.rule->shape.isNull()) {
                Rule madeAfresh = *rule.rule;
                madeAfresh.kind = Rule::Kind::Drop;
                mapper.take({.rule = &madeAfresh, .index = rule.index, .patterns = rule.patterns});
            }
        } catch (const Error &error) {
            mapper.report({.rule = rule.rule, .index = rule.index, .reversed = true}, {}, error);
        }
    }
    // The order of the rules is about source keys. Among the keys that they wrote, the closest fit wins.
    std::ranges::stable_sort(mirrors, std::greater(), [&](const CompiledRule &rule) {
        scope.throwIfStopped();
        return rule.patterns[0].plainLength();
    });
    for (const CompiledRule &rule : mirrors)
        mapper.take(rule);
    mapper.settleUnmatched(Recipe::Unmatched::Copy);
    if (recipe.unmatched != Recipe::Unmatched::Copy)
        removeCopies(rules, scope, converted, mapping);
    dropRepeats(run, converted, mapping);
    mapping.addTold();

    if (!hasFatal(mapping.diagnostics))
        checkByRunningForward(run, converted, mapping);
    if (!hasFatal(mapping.diagnostics) && run.stamp)
        confirm(run, mapping);
    else if (!hasFatal(mapping.diagnostics))
        reportOtherKeys(recipe, scope, rules, mirrors, converted, mapping);
    reportDropped(run, rules, mapping.diagnostics);
    return std::move(mapping);
}

} // namespace tensorgraft
