#include "core/plan/plan.h"

#include "core/base/text.h"
#include "core/plan/adapter_check.h"
#include "core/plan/diagnostics.h"
#include "core/plan/losses.h"
#include "core/plan/output_settings.h"
#include "core/plan/parts/whole_weights.h"
#include "core/plan/plan_builder.h"
#include "core/plan/sources.h"
#include "core/plan/stamping.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

struct SourceUse {
    ItemSet isRead;
    /// For each draft, the item of its first source, or null.
    std::vector<const Item *> firstOfDraft;
};

SourceUse sourceUseOf(const Mapping &mapping, const Rooted &source, const Context &context)
{
    SourceUse use{ItemSet(source)};
    use.firstOfDraft.reserve(mapping.drafts.size());
    for (const Draft &draft : mapping.drafts) {
        context.throwIfStopped();
        use.firstOfDraft.push_back(nullptr);
        for (const std::string &key : draft.sources) {
            const Item *item = source.find(key);
            use.isRead.insert(item);
            if (&key == draft.sources.data())
                use.firstOfDraft.back() = item;
        }
    }
    return use;
}

/// A rule that matches nothing does nothing that could be wrong.
void reportDoubts(const Recipe &recipe, Plan &plan)
{
    for (int rule = 0; rule < std::ssize(recipe.rules); ++rule) {
        if (!recipe.rules[rule].doubt.empty() && plan.matchCounts[rule] > 0) {
            plan.diagnostics.push_back(
                ruleProblem(recipe, rule, "doubt",
                            fmt::format("is in doubt: {}; check it, then remove its `doubt`",
                                        trimmed(recipe.rules[rule].doubt))));
        }
    }
}

void reportEmptiness(Plan &plan)
{
    const Rooted &layout = plan.target ? *plan.target : plan.source;
    const auto isKept = [&](const Item &item) { return item.isTensor() && !layout.contains(item); };
    if (!plan.tensors.empty() || hasFatal(plan.diagnostics) ||
        (plan.output.keepRest && std::ranges::any_of(layout.checkpoint()->items(), isKept)))
        return;
    const bool hasTensors = std::ranges::any_of(plan.source.items(), &Item::isTensor);
    plan.diagnostics.push_back(
        {Diagnostic::Severity::Problem, "empty",
         fmt::format("the output would have no tensors, since {}",
                     hasTensors                        ? "none of the source's reaches it"
                     : plan.source.root() == wholeFile ? "the source has none"
                                                       : "the source's root has none")});
}

Plan planFolding(const PlanRequest &request, WholeWeights::Folding folding, bool &couldFoldMore,
                 const Context &context)
{
    context.throwIfStopped();
    const Recipe &recipe = request.recipe;
    // In reverse the source is an output, whose root depends on its format and so is detected.
    Plan plan = planWithSource(
        request.sources,
        wantedRoots(request.sourceRoot, request.reverse ? std::vector<std::string>() : recipe.sourceRoots),
        request.reverse ? std::vector<double>() : recipe.strengths, context);
    for (const PlanSource &source : request.sources)
        plan.inputs.push_back(source.checkpoint);
    if (request.target) {
        context.throwIfStopped();
        plan.target.emplace(
            request.target,
            wantedRoots(request.targetRoot, request.reverse ? recipe.sourceRoots : recipe.targetRoots));
        plan.inputs.push_back(request.target);
    }

    const Rooted *target = plan.target ? &*plan.target : nullptr;
    const Value &config = request.sources[0].config;
    WholeWeights weights(request, plan, folding, context);
    couldFoldMore = weights.couldFoldMore();
    const RecipeRun run{&request.sources, request.reverse};
    const RecipeScope scope(recipe, request.params, &weights.source(), weights.target(), config, context,
                            run);
    const auto map = [&](const RecipeScope &seen) {
        return request.reverse ? mapReverse(request, *seen.source(), seen.target(), config, context)
                               : mapForward(recipe, seen, request.sources.size() == 1);
    };
    Mapping mapping = map(scope);
    std::ranges::move(mapping.diagnostics, std::back_inserter(plan.diagnostics));
    plan.matchCounts = std::move(mapping.matchCounts);
    reportDoubts(recipe, plan);
    checkAdapters(request, *scope.source(), mapping, plan);
    const std::optional<DType> dtype = settleOutput(request, scope, plan);
    if (plan.output.keepRest && !plan.leftOut.empty())
        throw Error("what lies outside the roots cannot be kept when there are several sources");
    checkRoots(request, plan);

    const Rooted &stamped = weights.stampedSource();
    std::optional<ItemSet> plainRead;
    if (stamped.checkpoint() != plan.source.checkpoint())
        plainRead = sourceUseOf(mapping, stamped, context).isRead;
    weights.restore(mapping, scope, dtype, [&] {
        return map(RecipeScope(recipe, request.params, &plan.source, target, config, context, run));
    });
    const SourceUse use = sourceUseOf(mapping, plan.source, context);
    buildOutputs(
        mapping, use.firstOfDraft, recipe,
        [&](const Draft &draft) { return dtype && !weights.isEncoded(draft) ? dtype : std::nullopt; }, plan,
        context);
    reportLosses(mapping, use.isRead, plan, context);
    checkJoinedSources(request, plan);
    plan.output.metadata = (target ? *target : plan.source).checkpoint()->contents().metadata;
    weights.check(mapping, scope, dtype);
    stampOutput(request, scope, stamped, plainRead ? *plainRead : use.isRead, plan, context);
    settleMetadata(request, scope, plan);
    reportEmptiness(plan);
    if (!std::ranges::is_sorted(plan.diagnostics, {}, &Diagnostic::severity))
        std::ranges::stable_sort(plan.diagnostics, {}, &Diagnostic::severity);
    return plan;
}

} // namespace

void PlanRequest::setTarget(const PlanSource &opened)
{
    target = opened.checkpoint;
    if (reverse && !opened.config.isNull())
        sources.at(0).config = opened.config;
}

const PlannedTensor *Plan::find(std::string_view key) const
{
    return positions.find(key, tensors, &PlannedTensor::key);
}

Plan makePlan(const PlanRequest &request, const Context &context)
{
    using enum WholeWeights::Folding;
    bool couldFoldMore = false;
    Plan plan = planFolding(request, request.reverse ? None : ByRules, couldFoldMore, context);
    // A pattern may fit a part by chance, and in reverse nothing says how the rules saw the weights.
    const auto isAbout = [](const Plan &made, const auto &isKind) {
        return std::ranges::any_of(made.diagnostics, [&](const Diagnostic &diagnostic) {
            return diagnostic.isProblem() && isKind(diagnostic.kind);
        });
    };
    const auto isFault = [](const std::string &kind) { return kind != "doubt"; };
    const bool hasFault = isAbout(plan, isFault);
    if (!couldFoldMore || (!hasFault && !request.reverse) ||
        isAbout(plan, [](const std::string &kind) { return kind == "adapter"; }))
        return plan;
    Plan folded = planFolding(request, All, couldFoldMore, context);
    // A rule that finds work only among the parts was written for those.
    const auto staysBusy = [](std::int64_t before, std::int64_t after) { return before == 0 || after > 0; };
    const bool isBetter =
        isAbout(folded, isFault) == hasFault
            ? request.reverse && std::ranges::equal(plan.matchCounts, folded.matchCounts, staysBusy)
            : hasFault;
    return isBetter ? std::move(folded) : std::move(plan);
}

} // namespace tensorgraft
