#include "core/base/text.h"
#include "core/ops/twin_check.h"
#include "core/plan/diagnostics.h"
#include "core/plan/reversal.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

#include <climits>
#include <set>
#include <utility>

// Whether more than one original fits what a recipe made.
namespace tensorgraft {
namespace {

class OtherKeys {
public:
    OtherKeys(const Recipe &recipe, const RecipeScope &scope, const std::vector<CompiledRule> &rules,
              const std::vector<CompiledRule> &mirrors, const Rooted &converted, Mapping &mapping)
        : m_recipe(recipe), m_scope(scope), m_converted(converted), m_mapping(mapping)
    {
        for (const Draft &draft : mapping.drafts) {
            scope.throwIfStopped();
            m_restoredKeys.insert(draft.key);
            for (const std::string &key : draft.sources)
                m_restoredFrom.try_emplace(converted.find(key), &draft);
        }
        for (const CompiledRule &mirror : mirrors)
            m_madeKeys.try_emplace(mirror.index, mirror.patterns.data());
        for (const CompiledRule &rule : rules) {
            const bool takes = rule.rule->kind == Rule::Kind::Drop || rule.inputs.size() == 1;
            for (const Pattern &pattern : rule.patterns) {
                if (!takes || rule.rule->also)
                    break;
                if (const std::optional<std::string> key = pattern.asKey(); key && !rule.when)
                    m_takerOfKey.try_emplace(*key, rule.index);
                else
                    m_takers.emplace_back(&pattern, &rule);
            }
        }
    }

    /// What no rule takes keeps its name, so a key that a rule would make may have been there before.
    void considerCopies()
    {
        for (const Item *item : m_converted.items()) {
            m_scope.throwIfStopped();
            const Draft *draft = restoredFrom(*item);
            const std::string key(m_converted.keyOf(*item));
            if (draft && draft->rule >= 0 && !isReported(*draft) && !isOnlyMatch(*draft) &&
                couldHaveReached(key, INT_MAX)) {
                report(*item, *draft, "the original may have had it under this very name",
                       ", or say `unmatched: error` if the rules take every tensor");
            }
        }
    }

    void considerFill(const CompiledRule &rule)
    {
        for (const Pattern &pattern : rule.patterns) {
            forEachFit(pattern, [&](const Item &item, const Draft &draft, const Bindings &bindings) {
                if (!isOnlyMatch(draft) && mayHold(rule, bindings))
                    report(item, draft,
                           fmt::format("the rule on line {} may have added it", rule.rule->line));
            });
        }
    }

    void considerRival(const CompiledRule &rival)
    {
        forEachFit(rival.patterns[0], [&](const Item &item, const Draft &draft, Bindings bindings) {
            if (draft.rule == rival.index || yields(rival, draft) || !rival.solve(bindings) ||
                !mayHold(rival, bindings))
                return;
            const MatchScope scope(m_scope, bindings);
            const auto isThere = [&](const Expression &key) {
                return m_converted.findTensor(evaluate(key, scope).asText()) != nullptr;
            };
            // A rule that joined across a capture took its first part at the least.
            for (const CompiledStep &step : rival.steps) {
                if (!step.over.empty() && !findBinding(bindings, step.over))
                    bindings.emplace_back(step.over, "0");
            }
            const std::string key = evaluate(rival.outputs[0], scope).asText();
            if (std::ranges::all_of(rival.inputs, isThere) && couldHaveReached(key, rival.index) &&
                (!isOnlyMatch(draft) || m_mapping.matchCounts[rival.index] == 0))
                report(item, draft,
                       fmt::format("the rule on line {} could have made it from {}", rival.rule->line, key));
        });
    }

private:
    /// In a recipe that claims to know every key, a rule for the rest leaves out the prefixes that others
    /// name.
    bool yields(const CompiledRule &rival, const Draft &draft) const
    {
        if (m_recipe.unmatched != Recipe::Unmatched::Error || !rival.takesTheRest() || draft.rule < 0)
            return false;
        const Pattern &made = *m_madeKeys.at(draft.rule);
        return !made.parts.front().capture && made.plainLength() > rival.patterns[0].plainLength();
    }

    const Draft *restoredFrom(const Item &item) const
    {
        const auto found = m_restoredFrom.find(&item);
        return found == m_restoredFrom.end() ? nullptr : found->second;
    }

    void forEachFit(const Pattern &pattern,
                    const std::function<void(const Item &, const Draft &, Bindings)> &consider)
    {
        m_scope.finderFor(m_converted).visitCandidates(pattern, [&](const Item &item) {
            const Draft *draft = restoredFrom(item);
            try {
                std::optional<Bindings> bindings =
                    draft && !isReported(*draft) ? pattern.match(m_converted.keyOf(item)) : std::nullopt;
                if (bindings)
                    consider(item, *draft, std::move(*bindings));
            } catch (const Error &) {
                // The key fits, and only the original could say from what.
                report(item, *draft, "another rule could have made it too");
            }
            return true;
        });
    }

    /// Without it the rule would not have matched as often as it must.
    bool isOnlyMatch(const Draft &draft) const
    {
        if (draft.rule < 0)
            return false;
        const Rule &rule = m_recipe.rules[draft.rule];
        const std::size_t keysInMatch = std::max<std::size_t>(rule.to.size(), 1);
        return !rule.optional &&
               (!rule.expect.isNull() || std::cmp_less_equal(m_mapping.matchCounts[draft.rule], keysInMatch));
    }

    /// Empty where the captures alone do not decide it.
    std::optional<bool> holds(const CompiledRule &rule, const Bindings &bindings) const
    {
        try {
            return !rule.when || isTrue(evaluate(*rule.when, MatchScope(m_scope, bindings)));
        } catch (const Error &) {
            return std::nullopt;
        }
    }

    bool mayHold(const CompiledRule &rule, const Bindings &bindings) const
    {
        return holds(rule, bindings).value_or(true);
    }

    /// Whether another original could have had this key, and no rule before that index would have taken it.
    bool couldHaveReached(const std::string &key, int rule) const
    {
        const auto taker = m_takerOfKey.find(key);
        if (m_restoredKeys.contains(key) || (taker != m_takerOfKey.end() && taker->second < rule))
            return false;
        return std::ranges::none_of(m_takers, [&](const auto &entry) {
            const auto &[pattern, earlier] = entry;
            const std::optional<Bindings> bindings =
                earlier->index < rule ? pattern->match(key) : std::nullopt;
            return bindings && holds(*earlier, *bindings).value_or(false);
        });
    }

    bool isReported(const Draft &draft) const { return m_reported.contains(draft.rule); }

    /// Once for each rule.
    void report(const Item &item, const Draft &draft, const std::string &rival,
                std::string_view otherMend = {})
    {
        m_reported.insert(draft.rule);
        const std::string key(m_converted.keyOf(item));
        m_mapping.diagnostics.push_back(
            {Diagnostic::Severity::Problem, "ambiguous",
             fmt::format("{}: it would {}, but {}; give the original with --target{}", key,
                         key == draft.key ? "stay" : "become " + draft.key, rival, otherMend),
             draft.key, key, draft.rule, draft.rule < 0 ? 0 : m_recipe.rules[draft.rule].line});
    }

    const Recipe &m_recipe;
    const RecipeScope &m_scope;
    const Rooted &m_converted;
    Mapping &m_mapping;
    std::unordered_set<std::string_view> m_restoredKeys;
    std::unordered_map<const Item *, const Draft *> m_restoredFrom;
    /// What takes a source key by itself: the first rule that names it plainly, and the other patterns.
    std::unordered_map<std::string, int> m_takerOfKey;
    std::vector<std::pair<const Pattern *, const CompiledRule *>> m_takers;
    /// For each rule, the pattern of its `to`.
    std::map<int, const Pattern *> m_madeKeys;
    std::set<int> m_reported;
};

/// The names that the ops of a rule depend on, through params and lets too.
void addNamesBehindOps(const Rule &rule, const Recipe &recipe, std::set<std::string> &names)
{
    std::vector<Expression> pending;
    const auto addCondition = [&](const std::string &text) {
        if (!text.empty())
            pending.push_back(parseCondition(text));
    };
    for (const OpStep &step : rule.ops) {
        pending.push_back(parseValueTemplate(step.arguments));
        addCondition(step.when);
    }
    addCondition(rule.when);
    while (!pending.empty()) {
        const std::vector<std::string> found = namesIn(pending.back());
        pending.pop_back();
        for (const std::string &name : found) {
            if (!names.insert(name).second)
                continue;
            for (const std::vector<Setting> *settings : {&recipe.params, &recipe.lets}) {
                if (const auto setting = std::ranges::find(*settings, name, &Setting::name);
                    setting != settings->end())
                    pending.push_back(parseValueTemplate(setting->value));
            }
        }
    }
}

void reportUnstatedParams(const ForwardRun &run, const Mapping &forward, Diagnostics &diagnostics)
{
    std::set<std::string> names;
    for (std::size_t i = 0; i < run.recipe.rules.size(); ++i) {
        run.context.throwIfStopped();
        const Rule &rule = run.recipe.rules[i];
        if (rule.kind == Rule::Kind::Move && !rule.ops.empty() &&
            (forward.matchCounts[i] > 0 || !rule.when.empty()))
            addNamesBehindOps(rule, run.recipe, names);
    }
    for (const Setting &param : run.recipe.params) {
        // A default that is computed follows from the files.
        const Expression fallback = parseValueTemplate(param.value);
        if (names.contains(param.name) && !param.value.isNull() && namesIn(fallback).empty() &&
            functionsIn(fallback).empty() && std::ranges::count(run.params, param.name, &Field::name) == 0) {
            diagnostics.push_back(
                {.kind = "ambiguous",
                 .message =
                     fmt::format("the values depend on the param '{0}', and the source bears no stamp that "
                                 "says what it was; state it with --set {0}=…, whose default is {1}",
                                 param.name, describe(param.value)),
                 .line = param.line});
        }
    }
}

void reportUnknownTarget(const ForwardRun &run, const Rooted &original, const Mapping &forward,
                         Diagnostics &diagnostics)
{
    if (run.recipe.text.find("has_target") == std::string::npos)
        return;
    ForwardRun alone = run;
    alone.target = nullptr;
    const Mapping other = mapForward(run.recipe, alone.scope(&original));
    if (hasFatal(other.diagnostics))
        return;
    std::unordered_map<std::string_view, const Draft *> made;
    for (const Draft &draft : forward.drafts) {
        run.context.throwIfStopped();
        made.emplace(draft.key, &draft);
    }
    std::vector<std::string> keys;
    for (const Draft &draft : other.drafts) {
        run.context.throwIfStopped();
        const auto found = made.find(draft.key);
        const Flow *flow = found == made.end() ? nullptr : &found->second->flow;
        // A run that gives other keys or shapes is not the one that was made.
        if (!flow || !flow->tensor || flow->tensor->shape() != draft.flow.tensor->shape())
            return;
        if (flow->description() != draft.flow.description())
            keys.push_back(draft.key);
    }
    summarise(diagnostics, Diagnostic::Severity::Problem, "ambiguous", keys, "tensor",
              "would differ had the source been made without a target, and it bears no stamp that says",
              "; remove `has_target` from a copy of the recipe");
}

} // namespace

void compareCopies(const std::string &key, Flow &kept, const Flow &other)
{
    const auto computes = [](const Application &step) { return step.op->group != Op::Group::MoveElements; };
    if (!kept.tensor || !other.tensor || !areComparable(*kept.tensor, *other.tensor) ||
        kept.passedThrough(computes) || other.passedThrough(computes))
        return;
    kept.tensor = checkingTwins(
        kept.tensor, kept.tensor, other.tensor,
        {Diagnostic::Severity::Problem, "ambiguous",
         fmt::format("{}: the recipe made {} and {} as copies of it, but they differ now, and only the first "
                     "would come back; drop the one that you do not want from the recipe's `to`",
                     key, kept.originKeys().front(), other.originKeys().front()),
         key});
}

void reportOtherKeys(const Recipe &recipe, const RecipeScope &scope, const std::vector<CompiledRule> &rules,
                     const std::vector<CompiledRule> &mirrors, const Rooted &converted, Mapping &mapping)
{
    // Any key may have held a replacement from the start, so what else is ambiguous makes no difference.
    if (const auto table =
            std::ranges::find_if(rules, [](const CompiledRule &rule) { return rule.renames != nullptr; });
        table != rules.end()) {
        mapping.diagnostics.push_back(
            ruleProblem(recipe, table->index, "ambiguous",
                        "is undone wherever a replacement occurs, but the original may have had some of "
                        "those as they are, "
                        "and the source bears no stamp that says; give the original with --target"));
        return;
    }
    OtherKeys others(recipe, scope, rules, mirrors, converted, mapping);
    for (const CompiledRule &mirror : mirrors)
        others.considerRival(mirror);
    for (const CompiledRule &rule : rules) {
        if ((rule.rule->kind == Rule::Kind::Keep || rule.rule->kind == Rule::Kind::Init) &&
            !rule.isAboutBuffers())
            others.considerFill(rule);
    }
    if (recipe.unmatched == Recipe::Unmatched::Copy)
        others.considerCopies();
}

void reportOtherRuns(const ForwardRun &run, const Rooted &original, const Mapping &forward,
                     Diagnostics &diagnostics)
{
    reportUnstatedParams(run, forward, diagnostics);
    reportUnknownTarget(run, original, forward, diagnostics);
}

} // namespace tensorgraft
