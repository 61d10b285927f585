#include "core/match/rules/propose.h"

#include "core/match/rules/leftovers.h"
#include "core/recipe/format_recipe.h"

#include <set>
#include <utility>

namespace tensorgraft::matching {
namespace {

Suggestion suggestionOf(GeneralRule general, const TensorLinks &links)
{
    const LinkMethod &first = *links[general.links.front()].method;
    Suggestion suggestion{std::move(general.rule), first.reason(), first.doubts};
    std::unordered_map<std::string_view, std::size_t> stacks;
    for (const std::size_t index : general.links) {
        const TensorLink &link = links[index];
        for (const std::string_view key : link.to) {
            std::size_t position = suggestion.links.size();
            if (link.stackedNumber >= 0)
                position = stacks.try_emplace(key, position).first->second;
            if (position == suggestion.links.size())
                suggestion.links.push_back({{}, std::string(key), link.method});
            std::vector<std::string> &from = suggestion.links[position].from;
            from.insert(from.end(), link.from.begin(), link.from.end());
        }
    }
    return suggestion;
}

MatchResult resultOf(const Rooted &source, const Findings &findings, const Leftovers &leftovers,
                     Generality generality, Placement placement, const Context &context)
{
    // Drops come before the rest, which would take their tensors along.
    MatchResult result{.suggestions = leftovers.tensorDrops(generality),
                       .missing = {leftovers.missing().begin(), leftovers.missing().end()},
                       .unused = {leftovers.unused().begin(), leftovers.unused().end()},
                       .mismatches = findings.mismatches};
    if (placement != Placement::AfterOthers)
        std::ranges::move(leftovers.valueDrops(generality), std::back_inserter(result.suggestions));
    for (GeneralRule &general : generalise(findings.links, keysOf(source), generality, context)) {
        context.throwIfStopped();
        result.suggestions.push_back(suggestionOf(std::move(general), findings.links));
    }
    std::ranges::move(leftovers.fillers(generality), std::back_inserter(result.suggestions));
    return result;
}

/// The rules as their text reads back. The parser cannot be stopped, so it gets a few at a time.
Recipe recipeOf(const MatchResult &result, const Context &context)
{
    constexpr std::size_t batchBytes = 32'000;
    Recipe recipe{.unmatched = Recipe::Unmatched::Error};
    std::string text;
    for (const Suggestion &suggestion : result.suggestions) {
        text += formatRule(suggestion.rule);
        if (text.size() < batchBytes && &suggestion != &result.suggestions.back())
            continue;
        context.throwIfStopped();
        for (Rule &rule : parseRecipe(formatRecipe({}) + std::exchange(text, {})).rules) {
            // The doubts are known, and the plan would only repeat them.
            rule.doubt.clear();
            recipe.rules.push_back(std::move(rule));
        }
    }
    return recipe;
}

/// The target keys whose links the plan does not make; the empty key stands for any other fault.
std::unordered_set<std::string> faultsOf(const MatchResult &result, const Plan &plan, const Context &context)
{
    std::unordered_set<std::string> faults;
    std::ptrdiff_t count = 0;
    for (const Suggestion &suggestion : result.suggestions) {
        for (const FoundLink &link : suggestion.links) {
            context.throwIfStopped();
            ++count;
            const PlannedTensor *planned = plan.find(link.to);
            if (!planned || planned->origin != PlannedTensor::Origin::Rule || !planned->tensor ||
                planned->tensor->shape() != plan.target->findTensor(link.to)->shape() ||
                std::set(planned->sources.begin(), planned->sources.end()) !=
                    std::set(link.from.begin(), link.from.end()))
                faults.insert(link.to);
        }
    }
    const auto isOwnFault = [](const Diagnostic &diagnostic) {
        return diagnostic.isProblem() && diagnostic.kind == "two_writers";
    };
    if (std::ranges::count(plan.tensors, PlannedTensor::Origin::Rule, &PlannedTensor::origin) != count ||
        std::ranges::any_of(plan.diagnostics, isOwnFault))
        faults.insert("");
    return faults;
}

Diagnostics obstaclesIn(const Plan &plan)
{
    // A source of shapes alone stands for a checkpoint that has the values.
    const bool hasData = std::ranges::any_of(
        plan.source.items(), [](const Item *item) { return item->isTensor() && item->tensor()->hasData(); });
    Diagnostics obstacles;
    for (const Diagnostic &diagnostic : plan.diagnostics) {
        if (diagnostic.severity != Diagnostic::Severity::Note && diagnostic.kind != "unfilled" &&
            (hasData || diagnostic.kind != "no_data"))
            obstacles.emplace_back(diagnostic).line = 0;
    }
    return obstacles;
}

} // namespace

Proposal propose(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                 Placement placement, const Context &context)
{
    const bool hasValues = !std::ranges::all_of(source.items(), &Item::isTensor);
    const Leftovers leftovers(source, target, findings, taken, context);
    std::unordered_set<std::string> faults;
    for (const Generality generality : {Generality::WithRest, Generality::Exact, Generality::None}) {
        if (generality == Generality::WithRest && (placement != Placement::Together || hasValues))
            continue;
        Proposal proposal{resultOf(source, findings, leftovers, generality, placement, context)};
        proposal.plan = makePlan({.recipe = recipeOf(proposal.result, context),
                                  .sources = {{source.checkpoint()}},
                                  .target = target.checkpoint(),
                                  .sourceRoot = source.root(),
                                  .targetRoot = target.root()},
                                 context);
        faults = faultsOf(proposal.result, *proposal.plan, context);
        if (!faults.empty())
            continue;
        std::ranges::copy_if(proposal.result.missing, std::back_inserter(proposal.result.unfilled),
                             [&](const std::string &key) { return !proposal.plan->find(key); });
        if (placement != Placement::AfterOthers)
            proposal.result.obstacles = obstaclesIn(*proposal.plan);
        return proposal;
    }
    // What no rule can make, such as a transpose of packed four-bit values, is missing.
    Findings fewer = findings;
    const auto isFaulty = [&](const TensorLink &link) {
        return std::ranges::any_of(link.to,
                                   [&](std::string_view key) { return faults.contains(std::string(key)); });
    };
    Taken kept = taken;
    for (const TensorLink &link : findings.links) {
        if (!isFaulty(link))
            continue;
        std::ranges::for_each(link.from, [&](std::string_view key) { kept.sources.erase(key); });
        std::ranges::for_each(link.to, [&](std::string_view key) { kept.targets.erase(key); });
    }
    if (std::erase_if(fewer.links, isFaulty) == 0)
        throw Error("the links that were found cannot be written as a recipe");
    kept.add(fewer.links);
    return propose(source, target, fewer, kept, placement, context);
}

} // namespace tensorgraft::matching
