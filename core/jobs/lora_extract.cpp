#include "core/jobs/lora_extract.h"

#include "core/model/adapters/adapter_keys.h"
#include "core/model/adapters/extraction.h"
#include "core/model/model.h"
#include "core/model/plain_view.h"
#include "core/ops/low_rank.h"
#include "core/ops/truncated_svd.h"
#include "core/storage/hub_name.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft::jobs {
namespace {

/// The tuned model is the first source, so that the adapter gets its tokenizer.
constexpr std::string_view basePrefix = "base";

std::string halfOf(const Extraction::Layer &layer, char half)
{
    return fmt::format("{}{}.lora_{}.weight", peftPrefix, layer.module, half);
}

LoadedNetwork networkOf(const PlanSource &source, bool mayBeQuantised)
{
    const Model &model = modelOf(*source.checkpoint);
    if (model.adapter)
        throw FileError(source.checkpoint->path(),
                        "it is or holds an adapter; give a model with plain weights");
    PlainView view{Rooted(source.checkpoint)};
    for (const PartedWeight &weight : view.weights()) {
        if (weight.is(Composite::Kind::Quantised) && !(mayBeQuantised && weight.isDecodable))
            throw FileError(source.checkpoint->path(),
                            fmt::format("{} is quantised; convert the model with --dtype first", weight.key));
    }
    view.fold([](const PartedWeight &weight) { return weight.is(Composite::Kind::Quantised); });
    return {view.rooted(), model.folder};
}

/// As transformers takes it.
std::string nameForLoading(const std::string &path)
{
    return isHubPath(path) ? parseHubName(path).repository : path;
}

Recipe recipeFor(const Extraction &extraction, const LoraExtractRequest &request)
{
    Recipe recipe{.description =
                      fmt::format("A LoRA of rank {}, for `tensorgraft convert TUNED {}=BASE -o OUT/`",
                                  request.rank, basePrefix),
                  .seed = request.seed,
                  .unmatched = Recipe::Unmatched::Drop};
    for (const Extraction::Layer &layer : extraction.layers) {
        Value arguments = Value::Map{{"rank", request.rank}};
        if (layer.isTransposed)
            arguments.set("fan_in_fan_out", true);
        recipe.rules.push_back(
            ruleFor({layer.tunedKey, fmt::format("{}/{}", basePrefix, layer.baseKey)},
                    {halfOf(layer, 'A'), halfOf(layer, 'B')},
                    {{"combine", Value::Map{{"operation", "subtract"}}}, {"extract_lora", arguments}}));
    }
    for (const Extraction::Whole &whole : extraction.whole) {
        std::vector<std::string> keys = whole.names;
        for (std::string &key : keys)
            key.insert(0, peftPrefix);
        recipe.rules.push_back(ruleFor({whole.tunedKey}, keys));
    }
    // What has not changed.
    recipe.rules.push_back({.kind = Rule::Kind::Drop, .from = {"<k...>"}});
    Value config = extraction.config;
    config.set("base_model_name_or_path", nameForLoading(request.base.checkpoint->path()));
    if (!extraction.layers.empty())
        recipe.output.files = {literalSetting("adapter_config.json", config)};
    return recipe;
}

LoraExtractResult::Layer resultOf(const Extraction::Layer &layer, const Plan &plan)
{
    const PlannedTensor *half = plan.find(halfOf(layer, 'A'));
    const std::optional<Truncation> truncation =
        half && half->beforeFinalCast ? truncationOf(*half->beforeFinalCast) : std::nullopt;
    if (!truncation)
        return {layer.module};
    return {layer.module, truncation->ofMatrix,
            truncation->ofMatrix > 0 ? truncation->ofRest / truncation->ofMatrix : 0};
}

} // namespace

LoraExtractRequest openLoraExtractRequest(const Options &options, const Context &context)
{
    LoraExtractRequest request{.rank = options.wholeNumber("--rank", 0, 1),
                               .seed = options.wholeNumber("--seed", 0, 0),
                               .how = loraOutputFrom(options)};
    const std::string variant = options.text("--variant");
    request.base = open(options.text("BASE"), context, variant);
    request.tuned = open(options.text("TUNED"), context, variant);
    requireVariant(variant, {request.base.checkpoint, request.tuned.checkpoint});
    return request;
}

std::optional<double> LoraExtractResult::error() const
{
    double change = 0;
    double missed = 0;
    for (const Layer &layer : layers) {
        if (!layer.norm || !layer.error)
            return std::nullopt;
        change = std::hypot(change, *layer.norm);
        missed = std::hypot(missed, *layer.norm * *layer.error);
    }
    return change > 0 ? missed / change : 0;
}

Value LoraExtractResult::json() const
{
    Value::List listed;
    for (const Layer &layer : layers) {
        listed.emplace_back(Value::Map{{"module", layer.module},
                                       {"norm", valueOrNull(layer.norm)},
                                       {"error", valueOrNull(layer.error)}});
    }
    Value report = ConvertResult::json();
    report.set("rank", rank);
    report.set("relative_error", valueOrNull(error()));
    report.set("layers", std::move(listed));
    report.set("whole", Value::listOf(whole));
    return report;
}

LoraExtractResult run(const LoraExtractRequest &request, const Context &context)
{
    if (request.rank < 1 || request.rank > maxExtractedRank)
        throw Error(fmt::format("--rank is from 1 to {}", maxExtractedRank));
    LoraOutput how = request.how;
    requirePeftFolder(how.output);
    if (!how.dryRun)
        checkOutputEarly(how.output, how.recipeOutput);
    Extraction extraction =
        planExtraction(networkOf(request.base, true), networkOf(request.tuned, false), request.rank, context);
    if (extraction.layers.empty() && !extraction.whole.empty()) {
        throw FileError(
            request.tuned.checkpoint->path(),
            "none of its tensors is surely a linear layer's or a convolution's; write `extract_lora` "
            "rules for those that are");
    }
    if (extraction.layers.empty() && !hasProblems(extraction.diagnostics))
        extraction.diagnostics.push_back(
            {.kind = "empty", .message = "the two models have the same weights"});

    PlanSource base = request.base;
    base.prefix = basePrefix;
    LoraExtractResult result{convertWith(recipeFor(extraction, request), {request.tuned, base},
                                         extraction.diagnostics, how, context),
                             request.rank};
    for (const Extraction::Layer &layer : extraction.layers)
        result.layers.push_back(resultOf(layer, result.planned->plan));
    for (const Extraction::Whole &whole : extraction.whole)
        result.whole.push_back(whole.tunedKey);
    return result;
}

} // namespace tensorgraft::jobs
