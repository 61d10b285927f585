#include "core/plan/stamping.h"

#include "core/checkpoint/buffers.h"
#include "core/model/model.h"
#include "core/plan/stamp.h"

#include <fmt/core.h>
#include <unordered_set>

namespace tensorgraft {
namespace {

Stamp stampFor(const PlanRequest &request, const Rooted &seen, const ItemSet &sourcesRead, const Plan &plan,
               const Context &context)
{
    std::vector<std::pair<std::string_view, const Tensor *>> used;
    std::unordered_set<const Tensor *> unread;
    for (const Item *item : seen.items()) {
        context.throwIfStopped();
        if (sourcesRead.contains(item))
            used.emplace_back(seen.keyOf(*item), item->tensor().get());
        else if (item->isTensor() && !isDerivedBuffer(item->key, *item->tensor()))
            unread.insert(item->tensor().get());
    }
    // A tied duplicate is no loss.
    for (const auto &[key, tensor] : used)
        unread.erase(tensor);
    Value params = Value::Map();
    for (const Field &param : request.params)
        params.set(param.name, param.value);
    std::vector<CheckpointPtr> further;
    for (const PlanSource &source : std::span(request.sources).subspan(1))
        further.push_back(source.checkpoint);
    return {stampedName(request.recipe),
            request.recipe.hash,
            params.asMap(),
            plan.target.has_value(),
            digestOfShapes(std::move(used), context),
            digestOfSample(further, context),
            std::ssize(unread)};
}

/// By value, since a param may be set to its default.
bool hasSameParams(const Stamp &before, const PlanRequest &request, const RecipeScope &scope,
                   const Context &context)
{
    const auto valueIn = [](const RecipeScope &where, const std::string &name) {
        try {
            return *where.lookup(name);
        } catch (const Error &) {
            return Value();
        }
    };
    try {
        const RecipeScope earlier(request.recipe, before.params, scope.source(), scope.target(),
                                  request.sources[0].config, context, scope.run());
        return std::ranges::all_of(request.recipe.params, [&](const Setting &param) {
            return valueIn(earlier, param.name) == valueIn(scope, param.name);
        });
    } catch (const Error &) {
        // The recipe does not take those params, so they are others.
        return false;
    }
}

bool hasSameFurtherSources(const Stamp &before, const Stamp &now)
{
    // Where a stamp does not name them, the keys and shapes that were read are all that can tell.
    if (before.furtherDigest.empty() && !now.furtherDigest.empty())
        return before.sourceDigest == now.sourceDigest;
    return before.furtherDigest == now.furtherDigest;
}

/// A target stands for params, as when it gives the size to resize to. So it is another job if the target
/// is not like the source, and no op is repeated on a tensor whose shape stays.
bool adaptsToAnotherTarget(const Plan &plan)
{
    const auto staysAsItIs = [&](const PlannedTensor &planned) {
        return planned.tensor && planned.firstSource && planned.firstSource->isTensor() &&
               planned.firstSource->tensor()->shape() == planned.tensor->shape();
    };
    const auto isRedone = [&](const PlannedTensor &planned) {
        return staysAsItIs(planned) && planned.beforeFinalCast != planned.firstSource->tensor();
    };
    const bool isLikeSource = plan.dropped.empty() && std::ranges::all_of(plan.tensors, staysAsItIs);
    return plan.target && !isLikeSource && std::ranges::none_of(plan.tensors, isRedone);
}

} // namespace

void stampOutput(const PlanRequest &request, const RecipeScope &scope, const Rooted &seen,
                 const ItemSet &sourcesRead, Plan &plan, const Context &context)
{
    const Composites &composites = modelOf(*plan.source.checkpoint()).composites;
    const bool mergesAdapter = std::ranges::count(composites, Composite::Kind::Merged, &Composite::kind) > 0;
    if (mergesAdapter && request.recipe.hash.empty()) {
        // Merging takes no recipe, and is as wrong the second time.
        PlanRequest named = request;
        named.recipe = parseRecipe("tensorgraft: 1\nname: merge adapters\n");
        stampOutput(named, scope, seen, sourcesRead, plan, context);
        return;
    }
    if ((request.recipe.rules.empty() && !mergesAdapter) || request.reverse) {
        // A plain copy keeps the source's stamp. A target's is about weights that are being replaced.
        if (plan.target || request.reverse)
            writeStamp(plan.output.metadata, std::nullopt);
        return;
    }
    const Stamp now = stampFor(request, seen, sourcesRead, plan, context);
    const Checkpoint &source = *plan.source.checkpoint();
    if (const std::optional<Stamp> before = readStamp(source.contents().metadata);
        before && before->isOf(request.recipe) && hasSameFurtherSources(*before, now) &&
        hasSameParams(*before, request, scope, context) && !adaptsToAnotherTarget(plan)) {
        plan.diagnostics.push_back(
            {Diagnostic::Severity::Problem, "applied_twice",
             fmt::format(
                 "{} was made by this very recipe, with the same params{}, so its changes would be made "
                 "twice; start from the original",
                 source.path().empty() ? "the source" : source.path(),
                 now.furtherDigest.empty()       ? ""
                 : before->furtherDigest.empty() ? " and further sources of the same keys and shapes"
                                                 : " and further sources")});
    }
    writeStamp(plan.output.metadata, now);
}

} // namespace tensorgraft
