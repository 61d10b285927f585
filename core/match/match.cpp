#include "core/match/match.h"

#include "core/base/text.h"
#include "core/match/assign/find_links.h"
#include "core/match/evidence/value_links.h"
#include "core/match/rules/propose.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {
namespace {

using namespace matching;

/// Takes what the plan's rules settle, and returns their links. A tensor that merely keeps its name is open
/// to a better link.
TensorLinks followGuide(const Plan &plan, const Rooted &source, const Rooted &target, Taken &taken)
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

} // namespace

bool MatchResult::isCertain() const
{
    return missing.empty() && std::ranges::all_of(suggestions, [](const Suggestion &suggestion) {
               return suggestion.sure || suggestion.links.empty();
           });
}

MatchResult match(const Rooted &source, const Rooted &target, const MatchOptions &options,
                  const Context &context)
{
    ModelPair models(entriesOf(source), source.checkpoint()->contents().orderHasMeaning, entriesOf(target),
                     target.checkpoint()->contents().orderHasMeaning);
    context.throwIfStopped();
    Taken taken;
    taken.sources.reserve(models.source.size());
    taken.targets.reserve(models.target.size());
    TensorLinks known = options.guide ? followGuide(*options.guide, source, target, taken) : TensorLinks();

    const TensorLinks learned = linksByValues(models, taken, options.values, context);
    taken.add(learned);
    known.insert(known.end(), learned.begin(), learned.end());
    Findings findings = findLinks(models, known, taken, context);
    findings.links.insert(findings.links.begin(), learned.begin(), learned.end());

    sortBySource(findings.links, models.source);

    const bool standAlone = options.independentRules || options.guide;
    Proposal proposal = propose(source, target, findings, taken, standAlone, context);
    if (!learned.empty() && doubtWrongValues(models, findings.links, *proposal.plan, target, context))
        proposal = propose(source, target, findings, taken, standAlone, context);
    return std::move(proposal.result);
}

std::string formatMatch(const MatchResult &result, const Rooted &source, const Rooted &target)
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
    Recipe recipe = recipeOf(result, source, target);
    recipe.description =
        fmt::format("From {} to {}", nameOf(source, "the source"), nameOf(target, "the target"));
    return text + formatRecipe(recipe);
}

} // namespace tensorgraft
