#include "core/edit/link_edits.h"

#include "core/edit/rule_placement.h"
#include "core/edit/tensor_edits.h"
#include "core/model/model.h"
#include "core/model/plain_pair.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/pattern.h"

#include <numeric>
#include <unordered_set>

namespace tensorgraft {
namespace {

using Origin = PlannedTensor::Origin;

void findConflicts(const PlanRequest &request, const Plan &before, LinkResult &result)
{
    Recipe alone = request.recipe;
    alone.rules = result.proposal.rules;
    alone.unmatched = Recipe::Unmatched::Drop;
    const Plan fresh = planWith(request, alone);
    std::unordered_set<std::string_view> sources;
    for (const PlannedTensor &planned : fresh.tensors)
        sources.insert(planned.sources.begin(), planned.sources.end());
    const auto isTaken = [&](const std::string &source) { return sources.contains(source); };

    for (const PlannedTensor &old : before.tensors) {
        if ((old.origin != Origin::Rule && old.origin != Origin::Copied) || !before.target->find(old.key))
            continue;
        const PlannedTensor *next = fresh.find(old.key);
        if (next && next->origin == Origin::Rule) {
            if (old.origin == Origin::Rule && old.sources != next->sources)
                result.taken.push_back(old.key);
        } else if (std::ranges::any_of(old.sources, isTaken) &&
                   (old.rule < 0 || !request.recipe.rules[old.rule].also)) {
            result.abandoned.push_back(old.key);
        }
    }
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

/// Whether the link joins only unused sources to missing targets. It is then in no rule's way, which spares
/// the three plans that would tell.
bool touchesNothing(const Plan &before, const LinkProposal &proposal)
{
    const auto isFilled = [&](const std::string &key) { return before.find(key) != nullptr; };
    // Rules see a weight in parts under another key.
    if (!modelOf(*before.source.checkpoint()).composites.empty() ||
        std::ranges::any_of(proposal.filled, isFilled))
        return false;
    std::vector<Pattern> patterns;
    for (const Rule &rule : proposal.rules) {
        for (const std::string &text : rule.from) {
            patterns.push_back(Pattern::parse(text));
            if (std::ranges::any_of(patterns.back().parts,
                                    [](const Pattern::Part &part) { return part.expression.has_value(); }))
                return false;
        }
    }
    // Both lists are in the file's order.
    auto unused = before.unused.begin();
    for (const Item *item : before.source.items()) {
        const std::string_view key = before.source.keyOf(*item);
        if (unused != before.unused.end() && *unused == key)
            ++unused;
        else if (std::ranges::any_of(patterns,
                                     [&](const Pattern &pattern) { return pattern.match(key).has_value(); }))
            return false;
    }
    return true;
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
    const PartOrder parts = orderOfParts(plan, link);
    std::vector<std::string> from = link.from;
    std::vector<std::string> to = link.to;
    std::vector<std::string> &keys = to.size() > 1 ? to : from;
    keys = inOrder(keys, parts.order);
    const PlainPair views(plan.source, *plan.target, PlainPair::Purpose::Linking);
    LinkProposal proposal = proposeLink(views.source.rooted(), views.target.rooted(),
                                        views.source.plainKeys(from), views.target.plainKeys(to), link.scope);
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

LinkResult addLink(const PlanRequest &request, const LinkRequest &link, const Plan *known)
{
    std::optional<Plan> made;
    const Plan &before =
        known && known->inputs == inputsOf(request) ? *known : made.emplace(makePlan(request));
    if (!before.target)
        throw Error("there is no target to link to");
    LinkResult result{request.recipe, previewLink(before, link), orderOfParts(before, link)};
    if (result.proposal.rules.empty())
        throw Error(result.proposal.summary);
    const bool isApart = touchesNothing(before, result.proposal);
    if (!isApart && !before.tensors.empty())
        findConflicts(request, before, result);
    if (result.hasConflicts() && link.conflicts == LinkRequest::Conflicts::Ask)
        return result;

    PlanRequest cleared = request;
    if (!result.taken.empty())
        cleared.recipe = removeLinks(request, result.taken);
    std::vector<Rule> rules = result.proposal.rules;
    if (link.conflicts == LinkRequest::Conflicts::KeepBoth) {
        for (Rule &rule : rules)
            rule.also = true;
        result.recipe = insertRules(cleared.recipe, 0, rules);
    } else if (isApart) {
        result.recipe = insertRules(request.recipe, request.recipe.rules.size(), rules);
    } else {
        result.recipe = placeRules(cleared, rules);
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
    const Plan before = makePlan(request);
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
    const Plan after = makePlan(shorter);
    std::vector<TensorChange> changes;
    for (const std::string &key : keys) {
        if (const PlannedTensor *planned = after.find(key);
            planned && !planned->sources.empty() && planned->origin != Origin::Tied)
            changes.push_back({key, {}});
    }
    return changeTensors(shorter, changes);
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
