#include "core/edit/link_edits.h"

#include "core/checkpoint/item_set.h"
#include "core/edit/rule_placement.h"
#include "core/edit/tensor_edits.h"
#include "core/model/plain_pair.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <numeric>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Origin = PlannedTensor::Origin;

ItemSet itemsOf(const Rooted &side, const std::vector<std::string> &keys)
{
    ItemSet items(side);
    for (const std::string &key : keys)
        items.insert(side.find(key));
    return items;
}

/// Lists the links that are in the way. Returns whether a rule has to do with either end of the new one.
bool findConflicts(const PlanRequest &request, const Plan &before, LinkResult &result)
{
    const ItemSet used = itemsOf(before.source, result.proposal.used);
    const auto isUsed = [&](const std::string &key) { return used.contains(before.source.find(key)); };
    std::vector<bool> isRefilled(before.tensors.size());
    for (const std::string &key : result.proposal.filled) {
        if (const PlannedTensor *old = before.find(key))
            isRefilled[old - before.tensors.data()] = true;
    }
    std::optional<Plan> alone;
    const auto staysAsItIs = [&](const PlannedTensor &old) {
        if (!alone) {
            Recipe recipe = request.recipe;
            recipe.rules = result.proposal.rules;
            recipe.unmatched = Recipe::Unmatched::Drop;
            alone = planWith(request, recipe);
        }
        const PlannedTensor *next = alone->find(old.key);
        return next && next->sources == old.sources;
    };

    // An optional rule may take a source and give nothing.
    bool meetsRule = std::ranges::any_of(request.recipe.rules, &Rule::optional) ||
                     std::ranges::any_of(before.dropped, isUsed);
    for (const PlannedTensor &old : before.tensors) {
        const bool refills = isRefilled[&old - before.tensors.data()];
        if (!refills && (old.sources.size() == 1 ? !used.contains(old.firstSource)
                                                 : std::ranges::none_of(old.sources, isUsed)))
            continue;
        meetsRule = meetsRule || old.origin != Origin::Copied;
        if ((old.origin != Origin::Rule && old.origin != Origin::Copied) || !before.target->find(old.key))
            continue;
        if (!refills && (old.rule < 0 || !request.recipe.rules[old.rule].also))
            result.abandoned.push_back(old.key);
        else if (refills && old.origin == Origin::Rule &&
                 !(std::ranges::all_of(old.sources, isUsed) && staysAsItIs(old)))
            result.taken.push_back(old.key);
    }
    // A rule that fails has taken its keys too, and a problem names only the first of them.
    const auto mayHaveTaken = [&](const Diagnostic &told) {
        return told.rule >= 0 && (told.kind == "rule" || told.kind == "op" || told.kind == "two_writers" ||
                                  isUsed(told.sourceKey));
    };
    return meetsRule || std::ranges::any_of(before.diagnostics, mayHaveTaken);
}

std::vector<CheckpointPtr> inputsOf(const PlanRequest &request)
{
    std::vector<CheckpointPtr> inputs;
    inputs.reserve(request.sources.size() + 1);
    for (const PlanSource &source : request.sources)
        inputs.push_back(source.checkpoint);
    inputs.push_back(request.target);
    return inputs;
}

/// A part of a weight stands for all of them.
std::vector<std::string> withAllParts(const Plan &plan, const std::vector<std::string> &targetKeys)
{
    if (!plan.target)
        return targetKeys;
    PlainView target(*plan.target);
    target.fold([](const PartedWeight &) { return true; });
    return target.storedKeys(target.plainKeys(targetKeys));
}

LinkProposal proposeInOrder(const Plan &plan, const LinkRequest &link, const PartOrder &parts)
{
    std::vector<std::string> from = link.from;
    std::vector<std::string> to = link.to;
    std::vector<std::string> &keys = to.size() > 1 ? to : from;
    keys = inOrder(keys, parts.order);
    const PlainPair views(plan.source, *plan.target, PlainPair::Purpose::Linking);
    LinkProposal proposal = proposeLink(views.source.rooted(), views.target.rooted(),
                                        views.source.plainKeys(from), views.target.plainKeys(to), link.scope);
    if (views.source.foldsAny())
        proposal.used = views.source.storedKeys(proposal.used);
    if (views.target.foldsAny())
        proposal.filled = views.target.storedKeys(proposal.filled);
    for (Rule &rule : proposal.rules) {
        if (partsOf(rule).empty())
            continue;
        rule.doubt = parts.doubt;
        // Linking two groups decides that they belong together, and not the order of what is fused in them.
        if (parts.order.size() < 2 && rule.comment.find(unstatedOrder) != std::string::npos) {
            rule.doubt = unstatedOrder;
            rule.comment.clear();
        }
    }
    return proposal;
}

struct Unlinked {
    Recipe recipe;
    /// The recipe's, if it was made on the way.
    std::optional<Plan> plan;
};

Unlinked unlink(const PlanRequest &request, const Plan &before, const std::vector<std::string> &targetKeys)
{
    const std::vector<std::string> keys = withAllParts(before, targetKeys);
    const std::unordered_set<std::string_view> unwanted(keys.begin(), keys.end());
    std::vector<int> outputs(request.recipe.rules.size());
    std::vector<int> unwantedOutputs(outputs.size());
    for (const PlannedTensor &planned : before.tensors) {
        if (planned.rule >= 0) {
            ++outputs[planned.rule];
            unwantedOutputs[planned.rule] += unwanted.contains(planned.key) ? 1 : 0;
        }
    }
    std::vector<std::size_t> spent;
    for (std::size_t rule = 0; rule < outputs.size(); ++rule) {
        if (outputs[rule] > 0 && outputs[rule] == unwantedOutputs[rule])
            spent.push_back(rule);
    }
    PlanRequest shorter = request;
    shorter.recipe = removeRules(request.recipe, spent);

    // What a broader rule or its own name still leads there has to be dropped.
    std::optional<Plan> made;
    const Plan &after = spent.empty() ? before : made.emplace(makePlan(shorter));
    std::vector<TensorChange> changes;
    for (const std::string &key : keys) {
        if (const PlannedTensor *planned = after.find(key);
            planned && !planned->sources.empty() && planned->origin != Origin::Tied)
            changes.push_back({key, {}});
    }
    if (changes.empty())
        return {shorter.recipe, std::move(made)};
    return {changeTensors(shorter, changes, &after)};
}

} // namespace

PartOrder orderOfParts(const Plan &plan, const LinkRequest &link)
{
    const bool splits = link.to.size() > 1;
    const std::vector<std::string> &parts = splits ? link.to : link.from;
    const std::vector<std::string> &whole = splits ? link.from : link.to;
    if (parts.size() > 1 && (link.order == LinkRequest::Order::Swept ||
                             (link.order == LinkRequest::Order::Picked && isAlphabetical(parts))))
        return usualOrderOf(parts, whole.empty() ? "" : whole.front(), splits ? *plan.target : plan.source);
    Permutation asGiven(parts.size());
    std::iota(asGiven.begin(), asGiven.end(), 0);
    return {asGiven};
}

LinkProposal previewLink(const Plan &plan, const LinkRequest &link)
{
    return proposeInOrder(plan, link, orderOfParts(plan, link));
}

LinkResult addLink(const PlanRequest &request, const LinkRequest &link, const Plan *known)
{
    std::optional<Plan> made;
    const Plan &before =
        known && known->inputs == inputsOf(request) ? *known : made.emplace(makePlan(request));
    if (!before.target)
        throw Error("there is no target to link to");
    const PartOrder parts = orderOfParts(before, link);
    LinkResult result{request.recipe, proposeInOrder(before, link, parts), parts};
    if (result.proposal.rules.empty())
        throw Error(result.proposal.summary);
    const bool meetsRule = findConflicts(request, before, result);
    if (result.hasConflicts() && link.conflicts == LinkRequest::Conflicts::Ask)
        return result;

    PlanRequest cleared = request;
    Unlinked unlinked =
        result.taken.empty() ? Unlinked{request.recipe} : unlink(request, before, result.taken);
    cleared.recipe = std::move(unlinked.recipe);
    std::vector<Rule> rules = result.proposal.rules;
    if (link.conflicts == LinkRequest::Conflicts::KeepBoth) {
        for (Rule &rule : rules)
            rule.also = true;
        result.recipe = insertRules(cleared.recipe, 0, rules);
    } else if (!meetsRule) {
        result.recipe = insertRules(request.recipe, request.recipe.rules.size(), rules);
    } else {
        result.recipe = placeRules(cleared, rules,
                                   result.taken.empty() ? &before
                                   : unlinked.plan      ? &*unlinked.plan
                                                        : nullptr);
    }
    result.taken.clear();
    result.abandoned.clear();
    result.canNarrow = std::ranges::any_of(result.proposal.filled, [&](const std::string &key) {
        return std::ranges::none_of(link.to,
                                    [&](const std::string &named) { return isAtOrUnder(key, named); });
    });
    return result;
}

Recipe removeLinks(const PlanRequest &request, const std::vector<std::string> &targetKeys)
{
    return unlink(request, makePlan(request), targetKeys).recipe;
}

Recipe fillWithout(const PlanRequest &request, Rule::Kind kind, const std::vector<std::string> &targetKeys)
{
    PlanRequest unlinked = request;
    unlinked.recipe = removeLinks(request, targetKeys);
    const Plan plan = makePlan(unlinked);
    if (!plan.target)
        throw Error("there is no target to take tensors from");
    std::vector<std::string_view> all;
    for (const Item *item : plan.target->items())
        all.push_back(plan.target->keyOf(*item));
    std::vector<Rule> rules;
    const std::vector<std::string> keys = withAllParts(plan, targetKeys);
    rules.reserve(keys.size());
    for (const std::string &key : keys)
        rules.push_back({.kind = kind, .from = {escapePlaceholders(key)}});
    Recipe general = placeRules(unlinked, generalised(rules, all));
    const std::unordered_set<std::string_view> wanted(keys.begin(), keys.end());
    const Plan filled = planWith(request, general);
    const bool fillsMore = std::ranges::any_of(
        plan.missing, [&](const std::string &key) { return !wanted.contains(key) && filled.find(key); });
    return fillsMore ? placeRules(unlinked, generalised(rules, {})) : general;
}

} // namespace tensorgraft
