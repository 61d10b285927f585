#include "core/match/match.h"

#include "core/base/text.h"
#include "core/match/assign/find_links.h"
#include "core/match/evidence/steps.h"
#include "core/match/evidence/tied_head.h"
#include "core/match/evidence/ties.h"
#include "core/match/evidence/value_check.h"
#include "core/match/evidence/value_links.h"
#include "core/match/rules/propose.h"
#include "core/match/shapes/graph_entries.h"
#include "core/match/shapes/recurrent/cell_links.h"
#include "core/match/shapes/resizing.h"
#include "core/recipe/format_recipe.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {
namespace {

using namespace matching;

/// Takes what the plan's rules settle, and returns their links. A tensor that merely keeps its name is open
/// to a better link.
TensorLinks followGuide(const Plan &plan, const Rooted &source, const Rooted &target, Taken &taken,
                        const Context &context)
{
    const auto own = [](const Rooted &rooted, const std::vector<std::string> &keys) {
        Keys found;
        for (const std::string &key : keys) {
            if (const Item *item = rooted.find(key); item && item->isTensor())
                found.push_back(rooted.keyOf(*item));
        }
        return found;
    };
    TensorLinks links;
    for (const PlannedTensor &planned : plan.tensors) {
        context.throwIfStopped();
        if (planned.origin == PlannedTensor::Origin::Copied)
            continue;
        const bool isMoved = planned.origin == PlannedTensor::Origin::Rule;
        links.push_back({own(source, isMoved ? planned.sources : Words()), own(target, {planned.key})});
    }
    if (!plan.matchCounts.empty())
        links.push_back({own(source, plan.dropped)});
    taken.add(links);
    std::erase_if(links, [](const TensorLink &link) { return link.from.empty() || link.to.empty(); });
    return links;
}

/// So that the rules come in the order of the source's layers.
void sortBySource(TensorLinks &links, const LayerTree &source)
{
    std::vector<std::pair<std::size_t, std::size_t>> order;
    order.reserve(links.size());
    for (const TensorLink &link : links)
        order.emplace_back(source.layerOf(link.from.front())->position, order.size());
    std::ranges::sort(order);
    TensorLinks sorted;
    sorted.reserve(links.size());
    for (const auto &[position, index] : order)
        sorted.push_back(std::move(links[index]));
    links = std::move(sorted);
}

KeySet sourcesOf(const TensorLinks &known, const TensorLinks &found)
{
    KeySet keys;
    for (const TensorLinks *links : {&known, &found}) {
        for (const TensorLink &link : *links)
            keys.insert(link.from.begin(), link.from.end());
    }
    return keys;
}

Suggestion zerosFor(std::string_view bias)
{
    return {
        {.kind = Rule::Kind::Init, .from = {escapePlaceholders(bias)}, .ops = {step("fill", {{"value", 0}})}},
        "the source's cell has no such bias"};
}

Words namedRootsOf(const Rooted &model)
{
    if (model.isDetected())
        return {};
    if (model.root() != wholeFile)
        return {model.root(), std::string(wholeFile)};
    return detectRoot(*model.checkpoint()).root == wholeFile ? Words() : Words{model.root()};
}

/// A few of the alternatives, as lines of a comment.
std::string alternativesOf(const Suggestion &suggestion)
{
    constexpr std::size_t mostForEachDoubt = 2;
    Words lines;
    for (const Doubt &doubt : suggestion.doubts) {
        for (std::size_t i = 0; i < std::min(doubt.alternatives.size(), mostForEachDoubt); ++i)
            lines.push_back("Or " + doubt.alternatives[i].describe(suggestion.rule));
    }
    return joinText(lines, "\n");
}

} // namespace

MatchResult match(const Rooted &source, const Rooted &target, const MatchOptions &options,
                  const Context &context, Findings *found)
{
    using Values = MatchOptions::Values;
    // Even the probe would take thousands of requests.
    const bool isOnHub = isHubPath(source.checkpoint()->path()) || isHubPath(target.checkpoint()->path());
    const bool readsValues = isOnHub ? options.values == Values::Always : options.values != Values::Never;
    const std::array entries = {placedEntriesOf(source, target), placedEntriesOf(target, source)};
    ModelPair models(source, target, entries, context);
    Taken taken;
    taken.sources.reserve(models.source.size());
    taken.targets.reserve(models.target.size());
    TensorLinks known =
        options.guide ? followGuide(*options.guide, source, target, taken, context) : TensorLinks();

    TensorLinks settled =
        readsValues ? linksByValues(models, taken, options.values == Values::Always, context) : TensorLinks();
    const bool sharesValues = !settled.empty();
    const CellFindings cells = linkCells(models, entries, known, settled, taken, context);
    taken.add(settled);
    std::ranges::move(linksOfResizedNamesakes(models, taken, context), std::back_inserter(settled));
    taken.add(settled);
    known.insert(known.end(), settled.begin(), settled.end());
    Findings findings = findLinks(models, known, taken, context);
    cells.release(taken);
    findings.links.insert(findings.links.begin(), settled.begin(), settled.end());
    findings.mismatches.insert(findings.mismatches.begin(), cells.mismatches.begin(), cells.mismatches.end());
    doubtFoldedNorms(models, taken, findings.links, context);

    sortBySource(findings.links, models.source);

    if (taken.sources.size() < models.source.size())
        findings.duplicates =
            duplicatesIn(models.source, sourcesOf(known, findings.links), taken, readsValues, context);
    const Diagnostics untied =
        tieLeftoverHeads(models, target, findings.links, findings.duplicates, taken, readsValues, context);

    const Placement placement = options.guide              ? Placement::AfterOthers
                                : options.independentRules ? Placement::Independently
                                                           : Placement::Together;
    Proposal proposal = propose(source, target, findings, taken, placement, context);
    if (sharesValues && doubtWrongValues(models.target, findings.links, *proposal.plan, context))
        proposal = propose(source, target, findings, taken, placement, context);
    if (readsValues && !options.guide)
        std::ranges::move(brokenTies(*proposal.plan, context), std::back_inserter(proposal.result.obstacles));
    for (const std::string_view key : cells.zeros)
        proposal.result.suggestions.push_back(zerosFor(key));
    if (!options.guide)
        std::ranges::copy(untied, std::back_inserter(proposal.result.obstacles));
    if (found)
        *found = std::move(findings);
    return std::move(proposal.result);
}

std::string formatMatch(const MatchResult &result, const Rooted &source, const Rooted &target,
                        const Context &context)
{
    const auto nameOf = [](const Rooted &rooted, const char *fallback) {
        const std::filesystem::path path = rooted.checkpoint()->path();
        const std::string name = (path.has_filename() ? path : path.parent_path()).filename();
        return name.empty() ? fallback : printable(name);
    };
    std::string text;
    for (const Mismatch &mismatch : result.mismatches) {
        const auto &keys = mismatch.targetKeys.empty() ? mismatch.sourceKeys : mismatch.targetKeys;
        text += "# " + printable(fmt::format("Mismatch: {} ({}).", mismatch.cause, listSome(keys))) + '\n';
    }
    if (!result.missing.empty())
        text += "# " + printable("The source has nothing for " + listSome(result.missing, 6)) + ".\n";
    const Recipe head{.description = fmt::format("From {} to {}", nameOf(source, "the source"),
                                                 nameOf(target, "the target")),
                      .sourceRoots = namedRootsOf(source),
                      .targetRoots = namedRootsOf(target)};
    text += formatRecipe(head);
    // Nobody weighs more of them by hand.
    int mostWithAlternatives = 100;
    for (const Suggestion &suggestion : result.suggestions) {
        context.throwIfStopped();
        Rule rule = suggestion.rule;
        if (!suggestion.isSure() && mostWithAlternatives-- > 0)
            rule.comment = alternativesOf(suggestion);
        text += formatRule(rule);
    }
    return text + "unmatched: error\n";
}

} // namespace tensorgraft
