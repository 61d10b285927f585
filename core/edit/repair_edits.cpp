#include "core/edit/repair_edits.h"

#include "core/base/text.h"
#include "core/edit/link_edits.h"
#include "core/edit/rule_placement.h"
#include "core/edit/tensor_edits.h"
#include "core/ops/op.h"
#include "core/prove/planned_values.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace tensorgraft {
namespace {

using Keys = std::set<std::string>;
using Ops = std::vector<OpStep>;

/// Each attempt plans the whole recipe.
constexpr std::size_t mostAmended = 24;

Ops joined(Ops first, const Ops &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// Other chains for a rule with `own`, where the model's rule has `wanted`.
std::vector<Ops> amendmentsOf(const Ops &own, const Ops &wanted)
{
    Ops extra = wanted;
    std::erase_if(extra, [&](const OpStep &op) {
        return op.name == "slice" || findOp(op.name).arity != Op::Arity::Each ||
               std::ranges::any_of(own, [&](const OpStep &mine) { return formatOp(mine) == formatOp(op); });
    });
    std::vector<Ops> bases{own};
    for (std::size_t i = 0; i < own.size(); ++i) {
        bases.push_back(own);
        bases.back().erase(bases.back().begin() + static_cast<std::ptrdiff_t>(i));
    }
    std::vector<Ops> all;
    for (const Ops &base : bases) {
        all.push_back(joined(base, extra));
        if (!extra.empty() && !base.empty())
            all.push_back(joined(extra, base));
    }
    all.push_back(wanted);
    return all;
}

class Repairer {
public:
    Repairer(const PlanRequest &request, const Recipe &model, const std::vector<std::string> &keys)
        : m_request(request), m_plan(makePlan(request)), m_model(model), m_wanted(planOfModel()),
          m_open(keys.begin(), keys.end())
    {
        std::erase_if(m_open, [&](const std::string &key) { return !m_wanted.find(key); });
    }

    Recipe run()
    {
        amendRules();
        std::erase_if(m_open,
                      [&](const std::string &key) { return isAsWanted(m_plan, m_request.recipe, key); });
        if (!m_open.empty())
            placeModelsRules();
        dropWhatModelDrops();
        return m_request.recipe;
    }

private:
    Plan planOfModel() const
    {
        PlanRequest files = m_request;
        files.sourceRoot = m_plan.source.root();
        files.targetRoot = m_plan.target.value().root();
        return planWith(files, m_model);
    }

    bool isAsWanted(const Plan &plan, const Recipe &recipe, const std::string &key) const
    {
        const PlannedTensor *own = plan.find(key);
        const PlannedTensor *wanted = m_wanted.find(key);
        return own && wanted &&
               (makingOf(*own, recipe) == makingOf(*wanted, m_model) ||
                haveSameValues(own->beforeFinalCast, wanted->beforeFinalCast, Extent::Ends, {}));
    }

    /// Takes the recipe that `change` gives if that mends these keys, and spoils none but `free` ones.
    bool attempt(const Keys &keys, const Keys &free, const std::function<Recipe()> &change)
    {
        try {
            const Recipe recipe = change();
            Plan plan = planWith(m_request, recipe);
            const auto isMended = [&](const std::string &key) { return isAsWanted(plan, recipe, key); };
            const auto isKept = [&](const PlannedTensor &old) {
                const PlannedTensor *now = plan.find(old.key);
                return m_open.contains(old.key) || free.contains(old.key) || isMended(old.key) ||
                       (now && makingOf(*now, recipe) == makingOf(old, m_request.recipe));
            };
            const auto clashesIn = [](const Plan &one) {
                return std::ranges::count_if(one.diagnostics, [](const Diagnostic &told) {
                    return told.isProblem() && (told.kind == "two_writers" || told.kind == "not_in_target");
                });
            };
            if (clashesIn(plan) > clashesIn(m_plan) || !std::ranges::all_of(keys, isMended) ||
                !std::ranges::all_of(m_plan.tensors, isKept))
                return false;
            m_request.recipe = recipe;
            m_plan = std::move(plan);
            return true;
        } catch (const Error &) {
            return false;
        }
    }

    void amendRules()
    {
        std::map<int, Keys> byRule;
        for (const std::string &key : m_open) {
            const PlannedTensor *own = m_plan.find(key);
            const PlannedTensor &wanted = *m_wanted.find(key);
            if (own && own->rule >= 0 && wanted.rule >= 0 && own->sources == wanted.sources &&
                (byRule.size() < mostAmended || byRule.contains(own->rule)))
                byRule[own->rule].insert(key);
        }
        for (const auto &[index, keys] : byRule) {
            Rule rule = m_request.recipe.rules[index];
            for (const Ops &ops :
                 amendmentsOf(Ops(rule.ops), m_model.rules[m_wanted.find(*keys.begin())->rule].ops)) {
                rule.ops = ops;
                if (attempt(keys, {}, [&, at = index] { return replaceRule(m_request.recipe, at, rule); }))
                    break;
            }
        }
    }

    /// A rule takes its sources, so all that is made of them has to be written anew.
    Keys withAllOfTheirSources(Keys keys) const
    {
        for (std::size_t known = 0; std::exchange(known, keys.size()) < keys.size();) {
            Keys sources;
            for (const std::string &key : keys) {
                if (const PlannedTensor *wanted = m_wanted.find(key))
                    sources.insert(wanted->sources.begin(), wanted->sources.end());
            }
            for (const Plan *plan : {&m_plan, &m_wanted}) {
                for (const PlannedTensor &planned : plan->tensors) {
                    if (std::ranges::any_of(planned.sources,
                                            [&](const auto &key) { return sources.contains(key); }))
                        keys.insert(planned.key);
                }
            }
        }
        return keys;
    }

    /// The model's rules for these keys. With `narrows`, one that makes others too is cut down to them.
    std::vector<Rule> modelsRulesFor(const Keys &keys, bool narrows) const
    {
        std::map<int, std::map<std::vector<std::string>, std::vector<const PlannedTensor *>>> branches;
        std::set<int> makeOthers;
        for (const PlannedTensor &planned : m_wanted.tensors) {
            if (planned.rule < 0 || planned.origin == PlannedTensor::Origin::Tied)
                continue;
            if (keys.contains(planned.key))
                branches[planned.rule][planned.sources].push_back(&planned);
            else
                makeOthers.insert(planned.rule);
        }
        std::vector<std::string_view> sourceKeys;
        for (const Item *item : m_plan.source.items())
            sourceKeys.push_back(m_plan.source.keyOf(*item));
        std::vector<Rule> rules;
        for (auto &[index, bySources] : branches) {
            const Rule &rule = m_model.rules[index];
            if (!narrows || !makeOthers.contains(index) || rule.kind != Rule::Kind::Move) {
                rules.push_back(rule);
                continue;
            }
            std::vector<Rule> plain;
            for (auto &[sources, outputs] : bySources) {
                // Only the expressions number the parts.
                std::ranges::stable_sort(outputs, naturalLess, &PlannedTensor::expression);
                Rule &one = plain.emplace_back(Rule{.ops = rule.ops, .also = rule.also, .doubt = rule.doubt});
                std::ranges::transform(sources, std::back_inserter(one.from), escapePlaceholders);
                for (const PlannedTensor *planned : outputs)
                    one.to.push_back(escapePlaceholders(planned->key));
            }
            std::ranges::move(generalised(plain, sourceKeys), std::back_inserter(rules));
        }
        return rules;
    }

    void placeModelsRules()
    {
        const Keys affected = withAllOfTheirSources(m_open);
        Keys wanted;
        std::vector<std::string> linked;
        for (const std::string &key : affected) {
            if (m_wanted.find(key))
                wanted.insert(key);
            if (m_plan.find(key))
                linked.push_back(key);
        }
        for (const bool narrows : {true, false}) {
            const std::vector<Rule> rules = modelsRulesFor(affected, narrows);
            for (const bool unlinks : {false, true}) {
                const auto change = [&] {
                    PlanRequest cleared = m_request;
                    cleared.recipe = unlinks ? removeLinks(m_request, linked) : m_request.recipe;
                    return rules.empty() ? cleared.recipe : placeRules(cleared, rules);
                };
                if (attempt(wanted, affected, change))
                    return;
            }
        }
        throw Error("what was found for " + listSome({m_open.begin(), m_open.end()}) +
                    " cannot be written beside the other rules; remove those that fill it, and prove again");
    }

    /// Where the model has a doubt about that, the user decides.
    void dropWhatModelDrops()
    {
        const bool hasDoubt = std::ranges::any_of(m_model.rules, [](const Rule &rule) {
            return rule.kind == Rule::Kind::Drop && !rule.doubt.empty();
        });
        const Keys dropped(m_wanted.dropped.begin(), m_wanted.dropped.end());
        std::vector<std::string> keys = m_plan.unused;
        for (const Diagnostic &told : m_plan.diagnostics) {
            if (told.kind == "unmatched")
                keys.push_back(told.sourceKey);
        }
        std::erase_if(keys, [&](const std::string &key) { return !dropped.contains(key); });
        if (!hasDoubt && !keys.empty())
            attempt({}, {}, [&] { return dropSources(m_request, keys); });
    }

    PlanRequest m_request;
    Plan m_plan;
    const Recipe &m_model;
    const Plan m_wanted;
    /// The keys that are still to be mended.
    Keys m_open;
};

} // namespace

Recipe repairLike(const PlanRequest &request, const Recipe &model, const std::vector<std::string> &keys)
{
    return Repairer(request, model, keys).run();
}

} // namespace tensorgraft
