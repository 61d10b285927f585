#include "core/engine/gguf_output.h"

#include "core/engine/output_tree.h"
#include "core/engine/rewritten_files.h"
#include "core/gguf/from_folder.h"
#include "core/gguf/from_gguf.h"
#include "core/gguf/precision.h"
#include "core/gguf/to_folder.h"
#include "core/gguf/tokenizer/read_files.h"
#include "core/gguf/tokenizer/stripping.h"
#include "core/plan/diagnostics.h"

namespace tensorgraft {
namespace {

constexpr std::int64_t maxFileBytes = 256'000'000;

/// A snapshot in the Hub's cache is named by its commit, and the model by the folder two above it.
std::string modelNameOf(const std::string &origin)
{
    namespace fs = std::filesystem;
    const fs::path folder = (origin.empty() ? "" : fs::absolute(origin).lexically_normal()).parent_path();
    if (folder.parent_path().filename() != "snapshots")
        return folder.filename();
    const std::string name = folder.parent_path().parent_path().filename();
    const std::size_t mark = name.rfind("--");
    return mark == std::string::npos ? name : name.substr(mark + 2);
}

/// `followsTensors` is false where the tensors have GGUF's names already, which no config describes.
gguf::FolderSource folderOf(const Plan &plan, Conversion &conversion, bool followsTensors,
                            const Context &context)
{
    Diagnostics found = conversion.diagnostics;
    const std::size_t former = found.size();
    FolderOutput folder =
        layOutFolder(plan, conversion.output, {conversion.request.path + '/'}, found, context);
    // What becomes of the folder's files and of its safetensors is of no interest.
    for (std::size_t at = 0; at < found.size() && followsTensors; ++at) {
        if (at < former)
            conversion.diagnostics[at] = found[at];
        else if (found[at].isProblem() || found[at].kind == "config")
            conversion.diagnostics.push_back(found[at]);
    }
    gguf::FolderSource source{modelNameOf(folder.origin)};
    for (const FolderFile &file : folder.files) {
        if (const auto text = folder.texts.find(file.path); text != folder.texts.end())
            source.files[file.path] = [held = std::move(text->second)] { return held; };
        else if (file.isInOutput())
            source.files[file.path] = [path = file.from] { return readSmallFile(path, maxFileBytes); };
    }
    return source;
}

/// The plan's tensors may have GGUF's names already, which its recipe shows by naming the architecture.
gguf::FileDraft draftOfModel(const Plan &plan, const gguf::MetadataEdits &edits, Conversion &conversion,
                             const Context &context)
{
    const bool isMapped = !edits.empty() && edits.front().first == gguf::architectureKey;
    const gguf::FolderSource folder =
        folderOf(plan, conversion, !isMapped || !plan.output.tokens.isNull(), context);
    gguf::FileDraft draft{.tensors = gguf::plainTensorsOf(plan, *conversion.output)};
    gguf::checkDecoded(plan, folder);
    if (isMapped)
        gguf::applyEdits({edits.front()}, draft, conversion.diagnostics);
    else
        draft = gguf::draftFromFolder(std::move(draft.tensors), folder, conversion.diagnostics, context);
    if (const Tensor *embedding = draft.find(gguf::embeddingKey); embedding && embedding->rank() == 2)
        gguf::addTokenizer(folder, embedding->shape()[0], draft.entries, conversion.diagnostics);
    return draft;
}

/// The GGUF file whose entries the output keeps, or null.
const Checkpoint *originalOf(const Plan &plan)
{
    const Checkpoint &layout = plan.target ? *plan.target->checkpoint() : *plan.inputs.at(0);
    const bool becomesFolder = std::ranges::count(plan.output.files, "config.json", &Field::name) > 0;
    return layout.contents().format == "gguf" && layout.tree()->native && !becomesFolder ? &layout : nullptr;
}

void layOut(const Plan &plan, const PlanRequest *origin, Conversion &conversion, const Context &context)
{
    Diagnostics &diagnostics = conversion.diagnostics;
    const gguf::MetadataEdits edits = origin ? gguf::editsOf(*origin, plan) : gguf::MetadataEdits();
    const Checkpoint *original = originalOf(plan);
    if (original)
        reportUnwrittenFiles(plan, diagnostics);
    gguf::FileDraft draft = original
                                ? gguf::draftFromGguf(plan, *conversion.output, *original, edits, diagnostics)
                                : draftOfModel(plan, edits, conversion, context);
    if (hasFatal(diagnostics))
        return;
    const std::string formerName = draft.entries.text(gguf::nameKey);
    gguf::applyEdits(edits, draft, diagnostics);
    gguf::checkRenaming(formerName, draft.entries, diagnostics);
    const bool decodes = origin && (origin->dtype || !origin->recipe.output.dtype.value.isNull());
    gguf::settlePrecision(draft, {conversion.request.quantize, decodes}, original, diagnostics);

    auto entries = std::make_shared<const gguf::Entries>(std::move(draft.entries));
    Contents contents = gguf::contentsOf(draft.tensors, gguf::nativeEntries([entries] { return entries; }));
    // The format's check says what becomes of plain values.
    std::vector<Child> children = contents.tree->children;
    for (const Item &item : conversion.output->items()) {
        if (!item.isTensor())
            children.push_back({{item.key}, item.node});
    }
    contents.tree = mapNode(std::move(children), contents.tree->native);
    conversion.output = std::make_shared<Checkpoint>(std::move(contents));
    conversion.mapped = std::move(draft.tensors);
}

} // namespace

void layOutGguf(const Plan &plan, const PlanRequest *origin, Conversion &conversion, const Context &context)
{
    // Tensors are then lacking, and every check would only repeat it.
    if (hasFatal(conversion.diagnostics) || (plan.tensors.empty() && !originalOf(plan)))
        return;
    try {
        layOut(plan, origin, conversion, context);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        conversion.diagnostics.push_back({Diagnostic::Severity::Problem, "unsupported", error.what()});
    }
}

std::optional<Plan> planFolderOfGguf(const Plan &plan, std::optional<DType> dtype, const Context &context)
{
    if (!gguf::namesArchitecture(*plan.inputs.at(0)) || hasFatal(plan.diagnostics))
        return std::nullopt;
    Diagnostics unused;
    return gguf::planFolder(plan, Checkpoint(assembleOutput(plan, false, unused)), dtype, context);
}

} // namespace tensorgraft
