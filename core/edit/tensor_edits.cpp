#include "core/edit/tensor_edits.h"

#include "core/base/text.h"
#include "core/edit/part_order.h"
#include "core/edit/rule_placement.h"
#include "core/model/plain_view.h"
#include "core/ops/op.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <map>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Origin = PlannedTensor::Origin;
using Keys = std::unordered_set<std::string_view>;

std::vector<std::string> escaped(std::vector<std::string> keys)
{
    for (std::string &key : keys)
        key = escapePlaceholders(key);
    return keys;
}

std::string textOf(const std::vector<OpStep> &ops)
{
    std::string text;
    for (const OpStep &step : ops)
        text += formatOp(step) + '\n';
    return text;
}

std::vector<OpStep> joined(std::vector<OpStep> ops, const std::vector<OpStep> &more)
{
    ops.insert(ops.end(), more.begin(), more.end());
    return ops;
}

Rule plainRule(const std::vector<std::string> &from, const std::vector<std::string> &to,
               std::vector<OpStep> ops)
{
    if (to.empty())
        return {.kind = Rule::Kind::Drop, .from = escaped(from)};
    return {.from = escaped(from),
            .to = to == from ? std::vector<std::string>() : escaped(to),
            .ops = std::move(ops)};
}

/// With every key spelled out, no op runs across a capture.
std::vector<OpStep> withoutCaptures(std::vector<OpStep> ops)
{
    for (OpStep &step : ops) {
        if (!step.arguments.find("over"))
            continue;
        Value::Map arguments = step.arguments.asMap();
        std::erase_if(arguments, [](const Field &field) { return field.name == "over"; });
        step.arguments = std::move(arguments);
    }
    return ops;
}

/// The first output of `before` that `after` makes differently, other than those of `changed`.
const PlannedTensor *firstDisturbed(const Plan &before, const Plan &after, const Keys &changed)
{
    for (const PlannedTensor &old : before.tensors) {
        if (changed.contains(old.key) || old.sources.empty() || old.origin == Origin::Tied)
            continue;
        const PlannedTensor *now = after.find(old.key);
        if (!now || now->sources != old.sources || !now->tensor != !old.tensor ||
            (old.tensor && describe(*now->tensor) != describe(*old.tensor)))
            return &old;
    }
    return nullptr;
}

/// Places the rules as patterns if the plan bears that out, and else key by key. `isPlanned` says that
/// `before` is of the request as it stands.
Recipe placeChecked(const PlanRequest &request, const Plan &before, const std::vector<Rule> &rules,
                    const Keys &changed, const Keys &rewritten, bool isPlanned)
{
    std::vector<std::string_view> keys;
    for (const Item *item : before.source.items())
        keys.push_back(before.source.keyOf(*item));
    const auto keepsTheRest = [&](const Plan &after) {
        const Keys unused(after.unused.begin(), after.unused.end());
        return std::ranges::all_of(
                   before.unused,
                   [&](const auto &key) { return changed.contains(key) || unused.contains(key); }) &&
               std::ranges::all_of(before.tensors, [&](const PlannedTensor &old) {
                   const PlannedTensor *now = after.find(old.key);
                   return changed.contains(old.key) || rewritten.contains(old.key) || !now ||
                          now->expression == old.expression;
               });
    };
    Recipe recipe = placeRules(request, generalised(rules, keys), isPlanned ? &before : nullptr);
    if (const Plan after = planWith(request, recipe);
        !firstDisturbed(before, after, changed) && keepsTheRest(after))
        return recipe;
    recipe = placeRules(request, generalised(rules, {}), isPlanned ? &before : nullptr);
    if (const PlannedTensor *disturbed = firstDisturbed(before, planWith(request, recipe), changed))
        throw Error("that would also change or replace " + disturbed->key);
    return recipe;
}

class TensorEditor {
public:
    TensorEditor(PlanRequest request, const Plan &plan, const std::vector<TensorChange> &changes)
        : m_request(std::move(request)), m_plan(plan), m_plain(m_plan.source), m_changes(changes)
    {
        m_plain.fold([](const PartedWeight &) { return true; });
        for (const TensorChange &change : changes) {
            m_byKey.emplace(change.key, &change);
            m_changed.insert(change.key);
        }
    }

    Recipe apply()
    {
        std::map<int, Outputs> byRule;
        for (const PlannedTensor &planned : m_plan.tensors) {
            if (planned.origin == Origin::Rule)
                byRule[planned.rule].push_back(&planned);
        }
        for (const auto &[rule, outputs] : byRule)
            changeRule(rule, outputs);

        std::unordered_map<std::string_view, std::string_view> valueSources;
        for (const auto &[key, item] : m_plan.values)
            valueSources.emplace(key, m_plan.source.keyOf(*item));
        std::unordered_set<std::string> dropped;
        for (const TensorChange &change : m_changes) {
            const PlannedTensor *planned = m_plan.find(change.key);
            if (planned && planned->origin == Origin::Rule)
                continue;
            // A part that was made for the target has no namesake in the source.
            if (planned && planned->origin == Origin::Copied && change.newKeys.empty() &&
                planned->sources != std::vector{change.key}) {
                const std::string weight = m_plain.plainKeys(planned->sources).front();
                if (dropped.insert(weight).second)
                    m_rules.push_back(plainRule({weight}, {}, {}));
                continue;
            }
            const auto value = valueSources.find(change.key);
            const std::string source(value == valueSources.end() ? change.key : value->second);
            if (planned ? planned->origin != Origin::Copied : !m_plan.source.find(source))
                throw Error(change.key + " does not come from the source");
            m_rules.push_back(plainRule({source}, change.newKeys, change.ops));
        }
        if (m_rules.empty())
            return m_request.recipe;
        // Ahead of a table of renames, a rule with ops has to say that it means a name to stay.
        const bool hasTable =
            std::ranges::any_of(m_request.recipe.rules, [](const Rule &rule) { return rule.from.empty(); });
        for (Rule &rule : m_rules) {
            if (hasTable && rule.to.empty() && !rule.ops.empty())
                rule.to = rule.from;
        }
        Recipe recipe = placeChecked(m_request, m_plan, m_rules, m_changed, m_rewritten, !m_hasChangedRule);
        if (!m_evaluated.empty())
            requireSameArguments(planWith(m_request, recipe));
        return recipe;
    }

private:
    using Outputs = std::vector<const PlannedTensor *>;

    /// A placeholder may mean something else in a rule with other captures or other parts.
    void requireSameArguments(const Plan &after) const
    {
        for (const auto &[key, expression] : m_evaluated) {
            const PlannedTensor *planned = after.find(key);
            if (!planned || !planned->expression.starts_with(expression))
                throw Error("the ops that make " + key + " depend on their rule; change that rule instead");
        }
    }

    TensorChange changeOf(const PlannedTensor *planned) const
    {
        const auto found = m_byKey.find(planned->key);
        return found == m_byKey.end() ? TensorChange{planned->key, {planned->key}} : *found->second;
    }

    bool shareOps(const Outputs &outputs, bool keepNames) const
    {
        const std::string ops = textOf(changeOf(outputs.front()).ops);
        return std::ranges::all_of(outputs, [&](const PlannedTensor *planned) {
            const TensorChange change = changeOf(planned);
            return change.newKeys.size() == 1 && (!keepNames || change.newKeys.front() == change.key) &&
                   textOf(change.ops) == ops;
        });
    }

    void changeRule(int index, const Outputs &outputs)
    {
        const auto isChanged = [&](const PlannedTensor *planned) { return m_changed.contains(planned->key); };
        if (std::ranges::none_of(outputs, isChanged))
            return;
        Rule rule = m_request.recipe.rules[index];
        if (shareOps(outputs, true)) {
            rule.ops = joined(rule.ops, changeOf(outputs.front()).ops);
            m_request.recipe = replaceRule(m_request.recipe, index, rule);
            m_hasChangedRule = true;
            return;
        }
        rule.ops = withoutCaptures(rule.ops);
        std::map<std::vector<std::string>, Outputs> bySources;
        for (const PlannedTensor *planned : outputs)
            bySources[planned->sources].push_back(planned);
        for (const auto &[sources, branch] : bySources) {
            if (std::ranges::any_of(branch, isChanged))
                spellOut(rule, branch);
        }
    }

    /// A plan lists the parts of a weight that the rule took as one.
    std::vector<std::string> sourcesAsNamed(const Rule &rule, const PlannedTensor &planned) const
    {
        return planned.sources.size() > rule.from.size() ? m_plain.plainKeys(planned.sources)
                                                         : planned.sources;
    }

    /// Writes what `rule` does with one set of sources as rules of its own, with the changes.
    void spellOut(const Rule &rule, Outputs branch)
    {
        const std::vector<std::string> sources = sourcesAsNamed(rule, *branch.front());
        const bool splits = std::ranges::any_of(
            rule.ops, [](const OpStep &step) { return findOp(step.name).arity == Op::Arity::Split; });
        if (splits && rule.to.size() > branch.size())
            throw Error(branch.front()->key +
                        " comes from a split that skips a part; change its rule instead");
        // Only the expressions number the parts.
        std::ranges::stable_sort(branch, naturalLess, &PlannedTensor::expression);
        const bool sliced = splits && !shareOps(branch, false);
        for (const PlannedTensor *planned : branch) {
            m_rewritten.insert(planned->key);
            if (textOf(rule.ops).find('<') == std::string::npos &&
                std::ranges::all_of(rule.ops, &std::string::empty, &OpStep::when))
                continue;
            for (const std::string &key : changeOf(planned).newKeys)
                m_evaluated.emplace_back(
                    key, planned->expression.substr(0, sliced ? planned->expression.rfind(" | split")
                                                              : std::string::npos));
        }

        const std::size_t known = m_rules.size();
        if (shareOps(branch, false)) {
            std::vector<std::string> keys;
            for (const PlannedTensor *planned : branch)
                keys.push_back(changeOf(planned).newKeys.front());
            m_rules.push_back(plainRule(sources, keys, joined(rule.ops, changeOf(branch.front()).ops)));
        } else {
            for (std::size_t part = 0; part < branch.size(); ++part) {
                const TensorChange change = changeOf(branch[part]);
                if (change.newKeys.empty())
                    continue;
                m_rules.push_back(
                    plainRule(sources, change.newKeys,
                              joined(splits ? opsForPart(rule, branch, part) : rule.ops, change.ops)));
                m_rules.back().also = true;
            }
        }
        if (m_rules.size() > known)
            m_rules.back().also = rule.also;
        else if (!rule.also)
            m_rules.push_back(plainRule(sources, {}, {}));
        else
            throw Error("a rule with `also` makes " + branch.front()->key + "; change that rule instead");
    }

    /// The rule's ops, with its last, a split, turned into the slice that gives one part.
    static std::vector<OpStep> opsForPart(const Rule &rule, const Outputs &branch, std::size_t part)
    {
        const OpStep &split = rule.ops.back();
        const Value *given = split.arguments.find("dim");
        const Value dim = given ? *given : Value(0);
        const bool allMade =
            std::ranges::all_of(branch, [](const PlannedTensor *p) { return p->beforeFinalCast != nullptr; });
        if (split.name != "split" || !split.when.empty() || !dim.isInteger() || !allMade)
            throw Error(branch[part]->key + " is one part of a split; change its rule instead");
        const auto sizeOf = [&](std::size_t index) {
            const Tensor &tensor = *branch[index]->beforeFinalCast;
            return tensor.shape()[resolveAxis(dim.asInteger(), tensor.rank())];
        };
        std::int64_t start = 0;
        for (std::size_t index = 0; index < part; ++index)
            start += sizeOf(index);
        std::vector<OpStep> ops = rule.ops;
        ops.back() = {"slice", Value::Map{{"dim", dim}, {"start", start}, {"stop", start + sizeOf(part)}}};
        return ops;
    }

    PlanRequest m_request;
    const Plan &m_plan;
    PlainView m_plain;
    const std::vector<TensorChange> &m_changes;
    std::unordered_map<std::string_view, const TensorChange *> m_byKey;
    Keys m_changed;
    /// Outputs whose rule is spelled out anew, changed or not.
    Keys m_rewritten;
    /// New keys whose ops hold expressions, each with how its own expression must start.
    std::vector<std::pair<std::string, std::string>> m_evaluated;
    std::vector<Rule> m_rules;
    bool m_hasChangedRule = false;
};

} // namespace

Recipe changeTensors(const PlanRequest &request, const std::vector<TensorChange> &changes, const Plan *known)
{
    if (changes.empty())
        return request.recipe;
    std::optional<Plan> made;
    return TensorEditor(request, known ? *known : made.emplace(makePlan(request)), changes).apply();
}

Recipe addJoinOrSplit(const PlanRequest &request, const std::vector<std::string> &keys, const OpStep &step,
                      const std::vector<std::string> &results)
{
    const Plan plan = makePlan(request);
    Rule rule{.ops = {step}};
    for (const std::string &key : keys) {
        const PlannedTensor *planned = plan.find(key);
        if (!planned || planned->sources.size() != 1 ||
            (planned->rule >= 0 && !request.recipe.rules[planned->rule].ops.empty()))
            throw Error(key + " is already made by ops; add this one to its rule instead");
        rule.from.push_back(escapePlaceholders(planned->sources.front()));
    }
    for (const std::string &key : results) {
        if (plan.find(key) && std::ranges::count(keys, key) == 0)
            throw Error("there is already a key " + key);
        rule.to.push_back(escapePlaceholders(key));
    }
    // A range of rows comes in the tree's order, or against it.
    const bool isListed = isAlphabetical(keys) || isAlphabetical({keys.rbegin(), keys.rend()});
    if (keys.size() > 1 && !results.empty() && isListed && (step.name == "concat" || step.name == "stack")) {
        const PartOrder usual = usualOrderOf(keys, results.front(), plan.source);
        rule.from = inOrder(rule.from, usual.order);
        rule.doubt = usual.doubt;
    }
    return placeRules(request, {rule}, &plan);
}

Recipe applyMends(const PlanRequest &request, const Mends &mends)
{
    const Plan plan = makePlan(request);
    std::vector<TensorChange> changes;
    for (const Mend &mend : mends)
        changes.push_back({plan.find(mend.key) || mend.sources.empty() ? mend.key : mend.sources.front(),
                           {mend.targetKey},
                           mend.ops});
    return changeTensors(request, changes, &plan);
}

Recipe dropSources(const PlanRequest &request, const std::vector<std::string> &sourceKeys)
{
    const Plan before = makePlan(request);
    const Keys dropped(sourceKeys.begin(), sourceKeys.end());
    Keys changed = dropped;
    for (const PlannedTensor &planned : before.tensors) {
        if (std::ranges::any_of(planned.sources,
                                [&](const std::string &key) { return dropped.contains(key); }))
            changed.insert(planned.key);
    }
    std::vector<Rule> rules;
    rules.reserve(sourceKeys.size());
    for (const std::string &key : sourceKeys)
        rules.push_back(plainRule({key}, {}, {}));
    return placeChecked(request, before, rules, changed, {}, true);
}

Value asLiteral(const Value &value)
{
    if (value.isText())
        return escapePlaceholders(value.asText());
    if (value.isList()) {
        Value::List items;
        std::ranges::transform(value.asList(), std::back_inserter(items), asLiteral);
        return items;
    }
    if (!value.isMap())
        return value;
    Value::Map fields = value.asMap();
    for (Field &field : fields)
        field.value = asLiteral(field.value);
    return fields;
}

} // namespace tensorgraft
