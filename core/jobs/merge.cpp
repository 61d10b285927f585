#include "core/jobs/merge.h"

#include "core/base/text.h"
#include "core/jobs/merge_options.h"
#include "core/jobs/planned_source.h"
#include "core/jobs/policy.h"
#include "core/merge/merge_recipe.h"
#include "core/merge/recorded_merge.h"
#include "core/model/config/token_ids.h"
#include "core/model/config/weights.h"
#include "core/model/model.h"
#include "core/storage/hub_scope.h"

namespace tensorgraft::jobs {
namespace {

/// Whether the base's config and tokenizer no longer describe it once the adapter is merged.
bool outgrowsItsFolder(const Plan &plan, const PlanSource &base, const PlanSource &adapter)
{
    std::unordered_map<std::string, Shape> shapes;
    for (const config::Weight &weight :
         config::weightsOf(Rooted(base.checkpoint), modelOf(*base.checkpoint).composites))
        shapes.emplace(weight.key, weight.tensor->shape());
    const auto isNew = [&](const PlannedTensor &planned) {
        const auto former = shapes.find(planned.key);
        return planned.tensor && (former == shapes.end() || former->second != planned.tensor->shape());
    };
    const auto idsOf = [](const PlanSource &source) {
        return config::tokenIdsIn(source.checkpoint->folder()).value_or(config::TokenIds()).ids;
    };
    // Parts that stay parts are refused for that, later.
    return (plan.composites.empty() && std::ranges::any_of(plan.tensors, isNew)) ||
           !plan.output.config.empty() || (!plan.output.files.empty() && idsOf(adapter) != idsOf(base));
}

PlanSource openMember(const merging::ModelName &name, const std::string &variant, const Context &context)
{
    PlanSource source = open(name.path, context, variant);
    // Before another adapter or a map hides it.
    merging::requireNoAdapter(source);
    if (name.adapter.empty())
        return source;
    const PlanSource adapter = open(name.adapter, context);
    if (!modelOf(*adapter.checkpoint).adapter)
        throw FileError(name.adapter, "it is named as an adapter, and is none");
    const Plan plan = makePlan({.sources = {source, adapter}}, context);
    if (outgrowsItsFolder(plan, source, adapter))
        throw FileError(name.adapter,
                        "it changes the tokens or the head of its base, so fold it in first, with "
                        "`tensorgraft lora merge`");
    return sourceFrom(plan, source, name.shown(), "the adapter");
}

} // namespace

MergeRequest openMergeRequest(const Options &options, const Context &context)
{
    const HubScope scope(context.stop);
    MergeRequest request{.config = mergeConfigFrom(options),
                         .root = options.text("--root"),
                         .seed = options.wholeNumber("--seed", 0, 0),
                         .allow = options.all("--allow")};
    std::vector<CheckpointPtr> inputs;
    for (const merging::ModelName &name : request.config.models) {
        request.sources.push_back(openMember(name, options.text("--variant"), context));
        inputs.push_back(request.sources.back().checkpoint);
    }
    requireVariant(options.text("--variant"), inputs);
    applyMaps(
        options, request.sources, [&](const std::string &name) { return request.config.find({name}); },
        context);
    return request;
}

PlanResult run(const MergeRequest &request, const Context &context)
{
    const HubScope scope(context.stop);
    PlanRequest plan{.sources = request.sources, .sourceRoot = request.root, .allow = request.allow};
    std::vector<std::string> labels;
    for (PlanSource &source : plan.sources) {
        source.prefix = merging::prefixOfModel(labels.size());
        labels.push_back(request.config.models.at(labels.size()).shown());
    }
    const merging::Members members = merging::membersOf(plan.sources, labels, wantedRoots(request.root));
    Diagnostics found;
    plan.recipe = merging::MergeDraft(request.config, members).recipe(request.config, request.seed, found);

    PlanResult result = run(std::move(plan), context);
    // Nobody has seen the recipe, so its lines say nothing.
    Diagnostics &all = result.plan.diagnostics;
    for (Diagnostic &diagnostic : all)
        diagnostic.line = 0;
    merging::addFindings(all, found);
    Log log(Policy(result.request), context);
    log.add(all);
    result.diagnostics = log.diagnostics();
    return result;
}

ConvertRequest mergeConversionFrom(const Options &options, PlanResultPtr planned)
{
    ConvertRequest request = convertRequestFrom(options, std::move(planned));
    checkMergeFits(*request.planned, request.output);
    if (!options.has("--method"))
        request.alsoRead.others.push_back(options.text("MODEL"));
    return request;
}

} // namespace tensorgraft::jobs
