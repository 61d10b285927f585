#include "core/engine/conversion.h"

#include "core/engine/file_set.h"
#include "core/engine/gguf_output.h"
#include "core/engine/output_tree.h"
#include "core/engine/quantisation.h"
#include "core/engine/rewritten_files.h"
#include "core/formats/format.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/io/paths.h"
#include "core/model/encodings/descriptions.h"
#include "core/storage/hub_scope.h"

#include <unordered_set>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// What all ranks have in common is said once.
void checkFiles(const Format &format, const std::vector<CheckpointPtr> &files, Diagnostics &diagnostics)
{
    std::unordered_set<std::string> said;
    for (const CheckpointPtr &file : files) {
        for (const auto check : {format.check, format.checkFile}) {
            for (Diagnostic &diagnostic : check ? check(*file) : Diagnostics()) {
                if (said.insert(diagnostic.message).second)
                    diagnostics.push_back(std::move(diagnostic));
            }
        }
    }
}

} // namespace

Conversion prepareConversion(const Plan &plan, const OutputRequest &request, const Context &context,
                             const PlanRequest *origin)
{
    requireWritablePlace(request.path);
    const HubScope scope(context.stop);
    Conversion conversion{.request = request, .diagnostics = plan.diagnostics, .inputs = plan.inputs};
    const std::optional<RankPattern> pattern = RankPattern::of(request.path);
    if (request.format.empty()) {
        conversion.format = &formatForOutput(conversion.isFolder() ? "model.safetensors" : request.path);
    } else {
        if (pattern)
            throw FileError(request.path, "--format writes one folder for all ranks, so leave out <r>");
        const FolderFormat &writer = folderFormatNamed(request.format);
        conversion.format = &writer.format;
        conversion.fileSet = std::make_shared<FileSet>(
            FileSet{request.path.ends_with('/') ? request.path : request.path + '/', &writer});
    }
    if (request.maxShardBytes > 0 && !conversion.isFolder())
        throw FileError(request.path, conversion.fileSet ? "--max-shard-size is only for a model's folder"
                                                         : "shards need a folder; end the output with /");
    checkQuantisationSuits(conversion);
    const bool isGguf = conversion.format->name == "gguf";
    if (isGguf && pattern)
        throw FileError(request.path, "a GGUF file holds a whole model, so leave out <r>");
    Diagnostics &diagnostics = conversion.diagnostics;
    conversion.output =
        std::make_shared<Checkpoint>(assembleOutput(plan, conversion.format->nests, diagnostics));
    if (conversion.isFolder()) {
        conversion.folder = layOutFolder(plan, conversion.output, request, diagnostics, context);
        conversion.output = conversion.folder.weights;
        if (!conversion.folder.components.empty())
            conversion.format = conversion.folder.components.front().format;
    } else if (isGguf) {
        layOutGguf(plan, origin, conversion, context);
        if (!conversion.mapped.empty())
            checkFiles(*conversion.format, {conversion.output}, diagnostics);
    } else if (pattern) {
        reportUnwrittenFiles(plan, diagnostics);
        conversion.fileSet =
            std::make_shared<FileSet>(layOutRanks(plan, *conversion.output, *pattern, diagnostics));
        checkFiles(*conversion.format, conversion.fileSet->ranks, diagnostics);
    } else {
        reportUnwrittenFiles(plan, diagnostics);
        checkFiles(*conversion.format, {conversion.output}, diagnostics);
        if (std::erase_if(diagnostics, [](const Diagnostic &d) { return d.kind == "file"; }) +
                plan.output.files.size() >
            0)
            diagnostics.push_back(
                {Severity::Note, "left_out",
                 std::string(
                     "the recipe also writes files such as config.json, when the output ends with /") +
                     (conversion.fileSet ? " and has no --format" : "")});
    }
    if (!isGguf)
        checkDescriptionsAreKept(plan.composites, *conversion.format, diagnostics);
    std::ranges::stable_sort(diagnostics, {}, &Diagnostic::severity);

    std::unordered_set<const Tensor *> counted;
    for (const Item &item : conversion.output->items()) {
        if (!item.isTensor())
            continue;
        if (conversion.format->holds && !conversion.format->holds(*item.node)) {
            conversion.omitted.insert(item.tensor().get());
            continue;
        }
        ++conversion.tensorCount;
        const auto stored = isGguf ? gguf::storedFormOf(item.tensor()) : std::nullopt;
        const std::int64_t bytes = (stored ? stored->bytes : item.tensor())->bytes();
        // Flat formats and sets of files write tied tensors once for each key.
        if (!conversion.format->nests || conversion.fileSet || counted.insert(item.tensor().get()).second)
            conversion.tensorBytes = std::min(conversion.tensorBytes + bytes, INT64_MAX / 2);
    }
    return conversion;
}

} // namespace tensorgraft
