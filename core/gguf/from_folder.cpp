#include "core/gguf/from_folder.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/gguf/architectures.h"
#include "core/model/config/weights.h"
#include "core/model/encodings/scheme.h"
#include "core/plan/diagnostics.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::gguf {
namespace {

/// llama.cpp ties the output layer to the embedding where a file has none, and a copy would only take room.
bool dropTiedHead(std::vector<PlannedTensor> &tensors, const Context &context)
{
    const auto head = std::ranges::find_if(tensors, namesTiedHead, &PlannedTensor::key);
    if (head == tensors.end())
        return false;
    // What the values reveal is told when they are written.
    const Context reading{context.stop, context.device};
    const auto isTwin = [&](const PlannedTensor &other) {
        return &other != &*head && other.tensor->shape() == head->tensor->shape() &&
               config::haveSameValues(other.tensor, head->tensor, reading);
    };
    if (std::ranges::none_of(tensors, isTwin))
        return false;
    tensors.erase(head);
    return true;
}

/// Whatever is usual for its model_type.
Value asTied(Value config)
{
    if (const Value *text = config.find("text_config"); text && text->isMap())
        config.set("text_config", asTied(*text));
    config.set("tie_word_embeddings", true);
    return config;
}

/// So that a report tells each tensor's way from the user's source.
std::vector<PlannedTensor> chained(const Plan &second, const std::vector<PlannedTensor> &first)
{
    std::unordered_map<std::string_view, const PlannedTensor *> earlier;
    for (const PlannedTensor &planned : first)
        earlier.emplace(planned.key, &planned);
    std::vector<PlannedTensor> tensors = second.tensors;
    for (PlannedTensor &planned : tensors) {
        const std::vector<std::string> between = std::exchange(planned.sources, {});
        for (const std::string &key : between)
            std::ranges::copy(earlier.at(key)->sources, std::back_inserter(planned.sources));
        if (between.size() == 1 && planned.expression.starts_with(between[0]))
            planned.expression.replace(0, between[0].size(), earlier.at(between[0])->expression);
        planned.rule = -1;
        planned.firstSource = nullptr;
    }
    return tensors;
}

void noteShorterContext(const FileDraft &draft, const Value &config, Diagnostics &diagnostics)
{
    const Value *stated = config.find("max_position_embeddings");
    const std::int64_t length = draft.count("{arch}.context_length");
    if (stated && stated->isInteger() && stated->asInteger() > length) {
        diagnostics.push_back(
            {Diagnostic::Severity::Note, "config",
             fmt::format("the context length is {} and not {}: llama.cpp would ignore this model's "
                         "sliding_window, and so computes the same only within it",
                         length, stated->asInteger())});
    }
}

} // namespace

void checkDecoded(const Plan &plan, const FolderSource &folder)
{
    const Value scheme = encodings::readScheme({.config = folder.json("config.json")}, nullptr).config;
    const auto isQuantised = [](const auto &composite) {
        return composite->kind == Composite::Kind::Quantised;
    };
    if (encodings::fieldsOf(scheme).empty() || std::ranges::any_of(plan.composites, isQuantised))
        return;
    throw Error(
        fmt::format("config.json has a quantization_config (quant_method '{}') by which no weight was "
                    "decoded, and llama.cpp would compute without it; remove it if the weights are plain",
                    printable(encodings::textOf(encodings::fieldOf(scheme, "quant_method")))));
}

FileDraft draftFromFolder(std::vector<PlannedTensor> tensors, const FolderSource &folder,
                          Diagnostics &diagnostics, const Context &context)
{
    const Value config = folder.json("config.json");
    const Value *type = config.find("model_type");
    if (!type || !type->isText())
        throw Error(
            "GGUF needs a transformers model, and this has no config.json with a model_type; give the "
            "model's folder, or a recipe whose output.metadata sets general.architecture");
    PlanRequest request{.recipe = recipeToGguf(type->asText()), .sourceRoot = std::string(wholeFile)};

    const Value *tied = config.find("tie_word_embeddings");
    const bool lostHead = (!tied || *tied != Value(false)) && dropTiedHead(tensors, context);
    // Vectors are written as float32, so --dtype would round them for nothing.
    for (PlannedTensor &planned : tensors)
        planned.tensor = planned.tensor->rank() > 1 ? planned.tensor : planned.beforeFinalCast;
    request.sources = {
        {std::make_shared<Checkpoint>(contentsOf(tensors)), "", lostHead ? asTied(config) : config}};
    const Plan plan = planBuiltIn(request, context);
    std::ranges::copy(plan.diagnostics, std::back_inserter(diagnostics));
    if (hasFatal(plan.diagnostics))
        return {};

    FileDraft draft{.tensors = chained(plan, tensors)};
    applyEdits(editsOf(request, plan), draft, diagnostics);
    noteShorterContext(draft, config, diagnostics);
    return draft;
}

} // namespace tensorgraft::gguf
