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
        : m_request(request), m_plan(makePlan(request)), m_model(model), m_wanted(makePlan(requestOfModel())),
          m_open(keys.begin(), keys.end())
    {
        std::erase_if(m_open, [&](const std::string &key) { return !m_wanted.find(key); });
        m_asked = m_open;
    }

    Repair run()
    {
        for (const bool sparesOthers : {true, false}) {
            m_sparesOthers = sparesOthers;
            amendRules();
            std::erase_if(m_open,
                          [&](const std::string &key) { return isAsWanted(m_plan, m_request.recipe, key); });
            if (!m_open.empty() && !placeModelsRules() && !(sparesOthers && placeBesideOthers()))
                continue;
            m_sparesOthers = true;
            std::vector<std::string> dropped = dropWhatModelDrops();
            return {m_request.recipe, {m_alsoChanged.begin(), m_alsoChanged.end()}, std::move(dropped)};
        }
        throw Error("what was found for " + listSome({m_open.begin(), m_open.end()}) +
                    " cannot be written beside the other rules; remove those that fill it, and prove again");
    }

private:
    PlanRequest requestOfModel() const
    {
        PlanRequest files = m_request;
        files.recipe = m_model;
        files.sourceRoot = m_plan.source.root();
        files.targetRoot = m_plan.target.value().root();
        return files;
    }

    bool isAsWanted(const Plan &plan, const Recipe &recipe, const std::string &key) const
    {
        const PlannedTensor *own = plan.find(key);
        const PlannedTensor *wanted = m_wanted.find(key);
        return own && wanted &&
               (makingOf(*own, recipe) == makingOf(*wanted, m_model) ||
                haveSameValues(own->beforeFinalCast, wanted->beforeFinalCast, Extent::Ends, {}));
    }

    /// The keys, besides those that were asked for, that another plan does not fill as the present one does.
    Keys othersChangedBy(const Plan &plan, const Recipe &recipe) const
    {
        const auto isKept = [&](const PlannedTensor &old, const PlannedTensor *now) {
            return now && (makingOf(*now, recipe) == makingOf(old, m_request.recipe) ||
                           (now->sources == old.sources && now->tensor && old.tensor &&
                            now->tensor->dtype() == old.tensor->dtype() &&
                            haveSameValues(now->beforeFinalCast, old.beforeFinalCast, Extent::Whole, {})));
        };
        Keys changed;
        for (const PlannedTensor &old : m_plan.tensors) {
            if (!m_asked.contains(old.key) && isLink(old) && !isKept(old, plan.find(old.key)))
                changed.insert(old.key);
        }
        for (const PlannedTensor &now : plan.tensors) {
            const PlannedTensor *old = m_plan.find(now.key);
            if (!m_asked.contains(now.key) && isLink(now) && (!old || !isLink(*old)))
                changed.insert(now.key);
        }
        return changed;
    }

    /// A tied key only follows another, and one that the target lacks is never written.
    bool isLink(const PlannedTensor &planned) const
    {
        return planned.origin != PlannedTensor::Origin::Tied && m_plan.target->find(planned.key);
    }

    /// Takes the recipe that `change` gives if that mends these keys, and changes no others. Where others
    /// need not be spared, it may change `free` ones, and make any as the model does.
    bool attempt(const Keys &keys, const Keys &free, const std::function<Recipe()> &change)
    {
        try {
            const Recipe recipe = change();
            Plan plan = planWith(m_request, recipe);
            const auto isMended = [&](const std::string &key) { return isAsWanted(plan, recipe, key); };
            const auto clashesIn = [](const Plan &one) {
                return std::ranges::count_if(one.diagnostics, [](const Diagnostic &told) {
                    return told.isProblem() && (told.kind == "two_writers" || told.kind == "not_in_target");
                });
            };
            if (clashesIn(plan) > clashesIn(m_plan) || !std::ranges::all_of(keys, isMended))
                return false;
            const auto staysMended = [&](const std::string &key) {
                return isMended(key) || !isAsWanted(m_plan, m_request.recipe, key);
            };
            const auto mayChange = [&](const std::string &key) {
                return !m_sparesOthers && (free.contains(key) || isMended(key));
            };
            Keys changed = othersChangedBy(plan, recipe);
            if (!std::ranges::all_of(changed, mayChange) || !std::ranges::all_of(m_asked, staysMended))
                return false;
            m_alsoChanged.merge(changed);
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

    /// A model's rules for these keys, given its plan. With `narrows`, one that makes others too is cut down
    /// to them.
    std::vector<Rule> rulesFor(const Recipe &model, const Plan &wanted, const Keys &keys, bool narrows) const
    {
        std::map<int, std::map<std::vector<std::string>, std::vector<const PlannedTensor *>>> branches;
        std::set<int> makeOthers;
        for (const PlannedTensor &planned : wanted.tensors) {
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
            const Rule &rule = model.rules[index];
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

    bool placeModelsRules()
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
            const std::vector<Rule> rules = rulesFor(m_model, m_wanted, affected, narrows);
            for (const bool unlinks : {false, true}) {
                const auto change = [&] {
                    PlanRequest cleared = m_request;
                    cleared.recipe = unlinks ? removeLinks(m_request, linked) : m_request.recipe;
                    return rules.empty() ? cleared.recipe : placeRules(cleared, rules);
                };
                if (attempt(wanted, affected, change))
                    return true;
            }
        }
        return false;
    }

    /// Leaves the other links from the same sources as they are, by rules that share those sources.
    bool placeBesideOthers()
    {
        const auto change = [&] {
            PlanRequest model = requestOfModel();
            std::vector<std::string> others;
            for (const std::string &key : withAllOfTheirSources(m_open)) {
                if (!m_open.contains(key) && m_wanted.find(key))
                    others.push_back(key);
            }
            model.recipe = removeLinks(model, others);
            const Plan wanted = makePlan(model);
            PlanRequest cleared = m_request;
            cleared.recipe = removeLinks(m_request, {m_open.begin(), m_open.end()});

            std::vector<Rule> rules = rulesFor(model.recipe, wanted, m_open, true);
            for (const std::string &key : m_open) {
                const PlannedTensor *planned = wanted.find(key);
                if (planned && planned->origin == PlannedTensor::Origin::Copied)
                    rules.push_back({.from = {escapePlaceholders(key)}, .to = {escapePlaceholders(key)}});
            }
            for (Rule &rule : rules)
                rule.also = rule.kind == Rule::Kind::Move;
            return insertRules(cleared.recipe, 0, rules);
        };
        return attempt(m_open, {}, change);
    }

    /// Where the model has a doubt about that, the user decides.
    std::vector<std::string> dropWhatModelDrops()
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
        const Keys unique(keys.begin(), keys.end());
        keys.assign(unique.begin(), unique.end());
        if (hasDoubt || keys.empty() || !attempt({}, {}, [&] { return dropSources(m_request, keys); }))
            keys.clear();
        return keys;
    }

    PlanRequest m_request;
    Plan m_plan;
    const Recipe &m_model;
    const Plan m_wanted;
    /// The keys that are still to be mended.
    Keys m_open;
    /// Those that were open at first.
    Keys m_asked;
    bool m_sparesOthers = true;
    Keys m_alsoChanged;
};

} // namespace

Repair repairLike(const PlanRequest &request, const Recipe &model, const std::vector<std::string> &keys)
{
    return Repairer(request, model, keys).run();
}

} // namespace tensorgraft
