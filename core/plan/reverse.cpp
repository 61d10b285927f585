#include "core/base/text.h"
#include "core/plan/mapping.h"
#include "core/plan/stamp.h"

#include <fmt/core.h>

// With the original at hand, the recipe is planned forward on its shapes and each op is then undone.
// Without it, the rules are mirrored, and the result is checked by planning it forward.
namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// The run that is being undone.
struct ForwardRun {
    const Recipe &recipe;
    Value::Map params;
    const Value &config;
    /// What was made, standing in for the target; null when the run is known to have had none.
    const Rooted *target;

    RecipeScope scope(const Rooted *original) const { return {recipe, params, original, target, config}; }
};

/// Carries converted tensors upstream through a forward mapping.
class Unwinder {
public:
    Unwinder(const Recipe &recipe, Mapping &result) : m_recipe(recipe), m_result(result) {}

    /// `actual` is what `planned` became.
    void push(const Flow &planned, Flow actual, int rule)
    {
        if (!planned.madeBy) {
            if (m_restored.insert(planned.key).second) {
                std::vector<std::string> sources = actual.originKeys();
                m_result.drafts.push_back(
                    {planned.key, rule < 0 ? PlannedTensor::Origin::Copied : PlannedTensor::Origin::Rule,
                     rule, std::move(actual), std::move(sources)});
            }
            return;
        }
        const Application &step = *planned.madeBy;
        std::map<std::size_t, Flow> &known = m_outputs[&step];
        if (!known.try_emplace(planned.position, std::move(actual)).second || known.size() < step.outputCount)
            return;
        try {
            undo(step, known, rule);
        } catch (const Error &error) {
            for (const std::string &key : planned.originKeys())
                fail(key, known.begin()->second.originKeys().front(),
                     fmt::format("{}: {}", step.op->name, error.what()), rule, step.line);
        }
    }

    void fail(const std::string &key, const std::string &convertedKey, const std::string &cause, int rule,
              int line)
    {
        m_failures.try_emplace(key, Diagnostic{Severity::Problem, "irreversible", key + ": " + cause, key,
                                               convertedKey, rule, line});
    }

    /// For a rule whose own problem is reported already.
    void giveUp(const std::string &key, const Draft &forward)
    {
        if (m_restored.insert(key).second)
            m_result.drafts.push_back({.key = key, .rule = forward.rule, .sources = {forward.key}});
    }

    /// A failure matters only where no other rule gave the tensor back.
    void finish()
    {
        for (const auto &[key, failure] : m_failures) {
            if (m_restored.insert(key).second) {
                m_result.diagnostics.push_back(failure);
                m_result.drafts.push_back({.key = key, .rule = failure.rule});
            }
        }
    }

    bool hasRestored(const std::string &key) const { return m_restored.contains(key); }

private:
    void undo(const Application &step, const std::map<std::size_t, Flow> &outputs, int rule)
    {
        auto undone = std::make_shared<Application>(
            Application{step.op, step.arguments, {}, step.inputs.size(), step.line});
        OpCall call{.outputCount = step.inputs.size(),
                    .key = step.inputs[0].originKeys().front(),
                    .seed = m_recipe.seed};
        for (const auto &[position, flow] : outputs) {
            call.inputs.push_back(flow.tensor);
            undone->inputs.push_back(flow);
        }
        for (const Flow &input : step.inputs)
            call.targets.push_back(input.tensor);
        call.tell = [&, key = call.key](const Diagnostic &told) {
            m_result.tell(told.severity, rule, step.line, key, told.message);
        };
        const Tensors inputs = callOp(*step.op, step.arguments, std::move(call), true);
        if (inputs.size() != step.inputs.size())
            throw Error("undoing it gives another number of tensors than it took");
        for (std::size_t i = 0; i < inputs.size(); ++i)
            push(step.inputs[i], {inputs[i], {}, undone, i}, rule);
    }

    const Recipe &m_recipe;
    Mapping &m_result;
    std::unordered_map<const Application *, std::map<std::size_t, Flow>> m_outputs;
    std::unordered_set<std::string> m_restored;
    std::map<std::string, Diagnostic> m_failures;
};

Mapping unwind(const ForwardRun &run, const Rooted &converted, const Rooted &original)
{
    const Recipe &recipe = run.recipe;
    Mapping forward = mapForward(recipe, run.scope(&original));
    // Of several outputs of one tensor, the most exact gives it back.
    std::ranges::stable_sort(forward.drafts, {}, [](const Draft &draft) {
        return !draft.flow.madeBy ? 0 : draft.flow.passedThrough("cast") ? 2 : 1;
    });
    Mapping result;
    result.matchCounts = forward.matchCounts;
    for (const Diagnostic &diagnostic : forward.diagnostics) {
        if (diagnostic.severity == Severity::Problem)
            result.diagnostics.push_back(diagnostic);
    }
    Unwinder unwinder(recipe, result);
    for (const Draft &draft : forward.drafts) {
        const Item *item = converted.find(draft.key);
        const TensorPtr actual = item ? item->tensor() : nullptr;
        // Explained by the recipe, so not "unused" even if it gives nothing back.
        result.dropped.insert(item);
        if (draft.sources.empty() || draft.origin == PlannedTensor::Origin::Tied)
            continue;
        if (actual && draft.flow.tensor && actual->shape() == draft.flow.tensor->shape()) {
            unwinder.push(draft.flow, {actual, draft.key}, draft.rule);
        } else if (!draft.flow.tensor) {
            for (const std::string &key : draft.sources)
                unwinder.giveUp(key, draft);
        } else {
            for (const std::string &key : draft.sources) {
                unwinder.fail(key, draft.key,
                              fmt::format("the recipe makes {} {} of it, and the source has {}", draft.key,
                                          formatShape(draft.flow.tensor->shape()),
                                          actual ? describe(*actual) : "no such tensor"),
                              draft.rule, draft.rule < 0 ? 0 : recipe.rules[draft.rule].line);
            }
        }
    }
    unwinder.finish();
    for (const auto &[key, item] : forward.values) {
        if (const Item *value = converted.find(key); value && !value->isTensor())
            result.values.emplace_back(original.keyOf(*item), value);
    }
    for (const Item *item : original.items()) {
        const std::string key(original.keyOf(*item));
        if (item->isTensor() && forward.dropped.contains(item) && !unwinder.hasRestored(key)) {
            result.drafts.push_back({key, PlannedTensor::Origin::Kept, -1, {item->tensor(), key}});
            result.tell(Severity::Warning, -1, 0, key,
                        "the recipe drops this, so it is taken from the original");
        }
    }
    result.addTold();
    return result;
}

std::size_t plainLength(const CompiledRule &rule)
{
    std::size_t length = 0;
    for (const Pattern::Part &part : rule.patterns[0].parts)
        length += part.text.size();
    return length;
}

/// Two rules that could equally have made a key must not be told apart by their order.
void reportAmbiguity(Mapper &mapper, const CompiledRule &first, const CompiledRule &second,
                     const Rooted &converted)
{
    if (first.index == second.index || first.when || second.when || first.rule->from == second.rule->from)
        return;
    if (const auto key = first.patterns[0].asKey(); key && second.patterns[0].asKey() != key)
        return;
    for (const Item *item : converted.items()) {
        const auto fits = [&](const CompiledRule &rule) {
            std::optional<Bindings> bindings = rule.patterns[0].match(converted.keyOf(*item));
            return bindings && rule.solve(*bindings);
        };
        if (!mapper.isTaken(item) && fits(first) && fits(second)) {
            mapper.report(first, std::string(converted.keyOf(*item)),
                          Error(fmt::format(
                              "the rule on line {} could have made it too; give the original with --target",
                              second.rule->line)));
            return;
        }
    }
}

/// Copies, and rules with `also`, give one tensor back several times; the first that worked stays.
void dropRepeats(const Recipe &recipe, const Rooted &converted, Mapping &mapping)
{
    std::unordered_map<std::string, int> restoredBy;
    const auto isCopy = [&](int rule) {
        return rule >= 0 && (recipe.rules[rule].also || recipe.rules[rule].to.size() > 1);
    };
    std::erase_if(mapping.drafts, [&](const Draft &draft) {
        if (!draft.flow.tensor)
            return false;
        const auto [earlier, isFirst] = restoredBy.try_emplace(draft.key, draft.rule);
        const bool repeats = !isFirst && (isCopy(draft.rule) || isCopy(earlier->second));
        for (const std::string &key : repeats ? draft.sources : std::vector<std::string>())
            mapping.dropped.insert(converted.find(key));
        return repeats;
    });
}

void checkByRunningForward(const ForwardRun &run, const Rooted &converted, Mapping &mapping)
{
    std::vector<Child> children;
    std::unordered_map<std::string, const Draft *> madeFrom;
    for (const Draft &draft : mapping.drafts) {
        children.push_back({{draft.key}, tensorNode(draft.flow.tensor)});
        for (const std::string &key : draft.sources)
            madeFrom.try_emplace(key, &draft);
    }
    const Rooted original(std::make_shared<Checkpoint>(Contents{.tree = mapNode(std::move(children))}),
                          {std::string(wholeFile)});
    const Mapping forward = mapForward(run.recipe, run.scope(&original));
    for (const Draft &draft : forward.drafts) {
        const auto restored = madeFrom.find(draft.key);
        if (restored != madeFrom.end() && restored->second->rule == draft.rule && draft.flow.tensor &&
            draft.flow.tensor->shape() == converted.findTensor(draft.key)->shape()) {
            madeFrom.erase(restored);
        }
    }
    for (const Item *item : converted.items()) {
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
}

Mapping mirror(const ForwardRun &run, const Rooted &converted)
{
    const Recipe &recipe = run.recipe;
    const RecipeScope scope = run.scope(nullptr);
    Mapper mapper(recipe, scope, converted, nullptr);
    Mapping &mapping = mapper.mapping();
    std::vector<CompiledRule> mirrors;
    for (CompiledRule &rule : mapper.compileRules()) {
        if (rule.isSwitchedOff(scope))
            continue;
        try {
            if (rule.rule->kind == Rule::Kind::Move) {
                std::ranges::move(mirrorRule(rule, scope), std::back_inserter(mirrors));
            } else if (!rule.rule->shape.isNull()) {
                Rule madeAfresh = *rule.rule;
                madeAfresh.kind = Rule::Kind::Drop;
                mapper.take({.rule = &madeAfresh, .index = rule.index, .patterns = rule.patterns});
            } else if (rule.rule->kind == Rule::Kind::Drop) {
                mapping.diagnostics.push_back(
                    {Severity::Warning,
                     "irreversible",
                     fmt::format(
                         "whatever `drop: {}` left out cannot come back without the original as --target",
                         listSome(rule.rule->from)),
                     {},
                     {},
                     rule.index,
                     rule.rule->line});
            }
        } catch (const Error &error) {
            rule.reversed = true;
            mapper.report(rule, {}, error);
        }
    }
    // The order of the rules is about source keys. Among the keys that they wrote, the closest fit wins.
    std::ranges::stable_sort(mirrors, std::greater(), plainLength);
    for (auto rule = mirrors.begin(); rule != mirrors.end(); ++rule) {
        try {
            for (auto rival = rule + 1; rival != mirrors.end() && plainLength(*rival) == plainLength(*rule);
                 ++rival)
                reportAmbiguity(mapper, *rule, *rival, converted);
        } catch (const Error &error) {
            mapper.report(*rule, {}, error);
        }
        mapper.take(*rule);
    }
    mapper.settleUnmatched(Recipe::Unmatched::Copy);
    // Unless the recipe copies, what no rule made did not come from the original; it is listed as unused.
    if (recipe.unmatched != Recipe::Unmatched::Copy)
        std::erase_if(mapping.drafts, [](const Draft &draft) { return draft.rule < 0; });
    if (recipe.unmatched == Recipe::Unmatched::Drop)
        mapping.diagnostics.push_back(
            {Severity::Warning, "irreversible",
             "whatever `unmatched: drop` left out cannot come back without the original as --target"});
    dropRepeats(recipe, converted, mapping);
    if (!hasProblems(mapping.diagnostics))
        checkByRunningForward(run, converted, mapping);
    mapping.addTold();
    return std::move(mapping);
}

/// Other params would undo something that was never done.
void adoptParams(const Stamp &stamp, ForwardRun &run, Diagnostics &diagnostics)
{
    for (const Field &given : run.params) {
        const auto stamped = std::ranges::find(stamp.params, given.name, &Field::name);
        const auto declared = std::ranges::find(run.recipe.params, given.name, &Setting::name);
        const Value used = stamped != stamp.params.end()         ? stamped->value
                           : declared != run.recipe.params.end() ? declared->value
                                                                 : Value();
        const bool isKnown = stamped != stamp.params.end() || used.isNumber() || used.isBool();
        if (isKnown && used != given.value)
            diagnostics.push_back({Severity::Problem, "irreversible",
                                   fmt::format("the source was made with {} = {}, not {}", given.name,
                                               describe(used), describe(given.value))});
    }
    run.params.insert(run.params.begin(), stamp.params.begin(), stamp.params.end());
}

void confirm(const Stamp &stamp, Mapping &mapping)
{
    std::vector<std::pair<std::string_view, const Tensor *>> restored;
    restored.reserve(mapping.drafts.size());
    for (const Draft &draft : mapping.drafts)
        restored.emplace_back(draft.key, draft.flow.tensor.get());
    if (digestOfShapes(std::move(restored)) != stamp.sourceDigest) {
        mapping.diagnostics.push_back(
            {Severity::Problem, "irreversible",
             "the source's stamp shows that the original had other keys or shapes than the recipe alone "
             "gives back, as after an unequal concat; give the original with --target"});
        return;
    }
    // All that a concat says in reverse is that it assumed equal parts.
    std::erase_if(mapping.diagnostics, [](const Diagnostic &d) {
        return d.kind == "op" && d.message.find("taken to have been equal") != std::string::npos;
    });
}

/// What a reversal has to take on trust when there is no stamp.
std::vector<std::string> assumptionsOf(const ForwardRun &run, bool hasOriginal)
{
    std::vector<std::string> assumptions;
    for (const Setting &param : run.recipe.params) {
        if (!param.value.isNull() && std::ranges::count(run.params, param.name, &Field::name) == 0)
            assumptions.push_back(fmt::format("{} had its default", param.name));
    }
    if (run.recipe.text.find("has_target") != std::string::npos)
        assumptions.emplace_back("it was made with a target");
    if (!hasOriginal && run.recipe.unmatched == Recipe::Unmatched::Copy)
        assumptions.emplace_back("every key that fits a `to` was made by that rule");
    return assumptions;
}

} // namespace

Mapping mapReverse(const PlanRequest &request, const Rooted &converted, const Rooted *original,
                   const Value &config)
{
    const std::optional<Stamp> stamp = readStamp(converted.checkpoint()->contents().metadata);
    const bool isStamped = stamp && stamp->recipeHash == request.recipe.hash;
    ForwardRun run{request.recipe, request.params, config,
                   isStamped && !stamp->hadTarget ? nullptr : &converted};
    Diagnostics diagnostics;
    if (isStamped)
        adoptParams(*stamp, run, diagnostics);
    else if (stamp)
        diagnostics.push_back(
            {Severity::Warning, "unconfirmed",
             fmt::format("the source was made by another recipe, '{}'", stamp->recipeName)});
    if (const std::vector<std::string> assumptions = assumptionsOf(run, original != nullptr);
        !isStamped && !assumptions.empty())
        diagnostics.push_back({Severity::Warning, "unconfirmed",
                               "the source bears no stamp of this recipe, so it is assumed that " +
                                   joinText(assumptions, ", and that ")});

    Mapping mapping = original ? unwind(run, converted, *original) : mirror(run, converted);
    if (isStamped && !original && !hasProblems(mapping.diagnostics))
        confirm(*stamp, mapping);
    std::ranges::move(diagnostics, std::back_inserter(mapping.diagnostics));
    return mapping;
}

} // namespace tensorgraft
