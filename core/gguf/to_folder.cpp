#include "core/gguf/to_folder.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/gguf/architectures.h"
#include "core/gguf/from_gguf.h"
#include "core/gguf/tokenizer/write_files.h"
#include "core/plan/diagnostics.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft::gguf {
namespace {

/// As a recipe's expressions read it.
Metadata shortEntriesOf(const Entries &entries)
{
    constexpr std::size_t longestBytes = 4096;
    Metadata metadata;
    for (const Entry &entry : entries.all()) {
        if (entry.bytes.size() > longestBytes || entry.name.starts_with("tensorgraft."))
            continue;
        const Value value = entry.value();
        metadata.emplace_back(entry.name, value.isText() ? value.asText() : toJson(value));
    }
    return metadata;
}

/// Expressions read no tensors, so a param that is named after one gets its values.
Value::Map paramsFor(const Recipe &recipe, const FileDraft &draft, const Context &context)
{
    constexpr std::int64_t mostValues = 65536;
    Value::Map params;
    for (const Setting &param : recipe.params) {
        const Tensor *tensor = draft.find(param.name + ".weight");
        if (tensor && tensor->count() <= mostValues)
            params.push_back({param.name, Value::listOf(readDoubles(*tensor, 0, tensor->count(), context))});
    }
    return params;
}

Plan planOf(FileDraft draft, std::optional<DType> dtype, Diagnostics &diagnostics, const Context &context)
{
    PlanRequest request{.recipe = recipeFromGguf(draft.entries.text(architectureKey)),
                        .sourceRoot = std::string(wholeFile),
                        .dtype = dtype};
    std::vector<std::string> decoded;
    // Casting comes last, or a norm's weight would be rounded before it loses its offset.
    for (PlannedTensor &planned : draft.tensors) {
        planned.tensor = withoutBlocks(planned.beforeFinalCast);
        if (planned.tensor != planned.beforeFinalCast)
            decoded.push_back(planned.key);
    }
    if (!dtype)
        summarise(diagnostics, Diagnostic::Severity::Note, "changed", decoded, "quantised tensor",
                  "decoded to float32", "; --dtype bfloat16 halves that");
    Contents contents = contentsOf(draft.tensors);
    contents.metadata = shortEntriesOf(draft.entries);
    request.sources = {{std::make_shared<Checkpoint>(std::move(contents))}};
    request.params = paramsFor(request.recipe, draft, context);

    Plan plan = planBuiltIn(request, context);
    plan.output.metadata.clear();
    if (!hasFatal(plan.diagnostics))
        std::ranges::move(tokenizerFiles(draft.entries), std::back_inserter(plan.output.files));
    return plan;
}

} // namespace

bool namesArchitecture(const Checkpoint &checkpoint)
{
    const Contents &contents = checkpoint.contents();
    return contents.format == "gguf" &&
           std::ranges::count(contents.metadata, architectureKey, &Metadata::value_type::first) > 0;
}

Plan planFolder(const Plan &stored, const Checkpoint &output, std::optional<DType> dtype,
                const Context &context)
{
    const Checkpoint &original = *stored.inputs.front();
    Diagnostics diagnostics = stored.diagnostics;
    try {
        Plan plan =
            planOf(draftFromGguf(stored, output, original, {}, diagnostics), dtype, diagnostics, context);
        plan.diagnostics.insert(plan.diagnostics.begin(), diagnostics.begin(), diagnostics.end());
        // After the first, whose folder would lend the output its other files.
        std::ranges::copy(stored.inputs, std::back_inserter(plan.inputs));
        return plan;
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        Plan refused = stored;
        refused.diagnostics.push_back(
            {Diagnostic::Severity::Problem, "unsupported",
             fmt::format("{} cannot become a model's folder: {}. For its tensors as they are stored, write "
                         "a .safetensors file",
                         original.path(), error.what())});
        return refused;
    }
}

} // namespace tensorgraft::gguf
