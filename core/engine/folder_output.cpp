#include "core/engine/folder_output.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/engine/conversion.h"
#include "core/engine/float8_output.h"
#include "core/engine/folder_report.h"
#include "core/engine/quantisation.h"
#include "core/engine/rewritten_files.h"
#include "core/formats/open/libraries.h"
#include "core/model/config/json_text.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;
using Action = FolderFile::Action;

std::string textOf(const Value &file)
{
    return file.isText() ? file.asText() : toJson(file, JsonLayout::Indented, NonFinite::AsPython) + '\n';
}

/// The recipe's files, and those that follow the tensors.
void addTexts(const Plan &plan, const FolderLayout &layout, FolderOutput &folder, Diagnostics &diagnostics,
              const Context &context)
{
    // The plan only warns of a file that it cannot make, since only a folder needs it.
    for (Diagnostic &diagnostic : diagnostics) {
        if (diagnostic.kind == "file")
            diagnostic.severity = Severity::Problem;
    }
    FileTexts texts;
    for (const Field &file : plan.output.files) {
        if (!file.value.isNull() && file.value != Value(false))
            texts.emplace_back(file.name, textOf(file.value));
    }
    const std::size_t fromRecipe = texts.size();
    // Without that file, the tensors would be held against the config that it replaces.
    if (std::ranges::count(diagnostics, "file", &Diagnostic::kind) == 0)
        rewriteFiles(plan, texts, diagnostics, context);
    for (std::size_t at = 0; at < texts.size(); ++at) {
        auto &[path, text] = texts[at];
        if (at < fromRecipe)
            folder.texts.emplace(path, std::move(text));
        else if (layout.keepsFiles && path.starts_with(layout.base))
            folder.texts.emplace(path.substr(layout.base.size()), std::move(text));
    }
}

void removeTextsNamedAsWeights(const Plan &plan, FolderOutput &folder, Diagnostics &diagnostics)
{
    for (const Field &file : plan.output.files) {
        if (!folder.replacesWeights(file.name))
            continue;
        folder.texts.erase(file.name);
        diagnostics.push_back(
            {Severity::Problem, "output",
             fmt::format("the recipe's file {} has a name that the weights use", file.name)});
    }
}

/// The weights now have the name that the library looks for by itself.
void removeWeightsField(const Component &component, const FolderLayout &layout, FolderOutput &folder,
                        Diagnostics &diagnostics)
{
    const std::string &field = libraryNamed(component.library).weightsField;
    const std::string path = component.prefix + component.configName;
    if (field.empty() || !component.config.find(field))
        return;
    const auto [text, isNew] = folder.texts.try_emplace(path);
    if (isNew)
        text->second =
            readSmallFile(layout.checkpoint->folder()->resolve(layout.base + path), maxConfigBytes);
    config::removeAt(text->second, field);
    diagnostics.push_back(
        {Severity::Note, "config",
         fmt::format("{}: {} is removed, since the weights have their usual name", path, field)});
}

/// Whether it describes the quantisation of weights that are all plain now.
bool describesDecoded(const Plan &plan, const fs::path &file)
{
    if (plan.target || !isListed(file.filename(), "quantisation_files"))
        return false;
    const std::string prefix = file.parent_path() / "";
    const auto isQuantisedHere = [&](const Composite &weight, const std::string &key) {
        return weight.kind == Composite::Kind::Quantised && key.starts_with(prefix);
    };
    return std::ranges::any_of(
               modelOf(*plan.source.checkpoint()).composites,
               [&](const Composite &weight) { return isQuantisedHere(weight, weight.key); }) &&
           std::ranges::none_of(plan.composites, [&](const auto &weight) {
               return isQuantisedHere(*weight, plan.source.wholeKey(weight->key));
           });
}

void addFiles(const Plan &plan, const FolderLayout &layout, const std::string &output, FolderOutput &folder,
              const Context &context)
{
    const Checkpoint &weights = *layout.checkpoint;
    if (weights.folder())
        folder.origin = fs::path(weights.folder()->path()) / layout.base / "";
    std::error_code absent;
    const bool isInPlace = fs::equivalent(folder.origin, output, absent);
    const auto recipeText = [&](const std::string &path) {
        const auto file = std::ranges::find(plan.output.files, path, &Field::name);
        return file == plan.output.files.end() ? Value() : file->value;
    };

    std::map<std::string, FolderFile> files;
    for (FolderFile &file : listFolderFiles(weights, modelOf(weights).folder, layout.base, output, context)) {
        const bool isDecoded = describesDecoded(plan, file.path);
        file.path.erase(0, layout.base.size());
        const bool isOutdated = !layout.keepsFiles || file.path == layout.replacedConfig;
        const char *reason = isOutdated                              ? "other_library"
                             : recipeText(file.path) == Value(false) ? "by_recipe"
                             : isDecoded                             ? "decoded"
                             : folder.replacesWeights(file.path)     ? "other_copy"
                             : isInPlace                             ? "in_place"
                                                                     : nullptr;
        if (reason && (file.action == Action::Copied || !file.obstacle.empty() ||
                       (isInPlace && file.reason == "no_model")))
            file = {file.path, Action::Left, reason, file.from};
        files[file.path] = file;
    }
    for (const auto &entry : folder.texts) {
        const std::string &path = entry.first;
        FolderFile &file = files[path];
        const bool hasOriginal = !file.from.empty() && file.reason != "no_model";
        file = {path, hasOriginal ? Action::Rewritten : Action::Written,
                !recipeText(path).isNull() ? "recipe" : "follows_tensors", hasOriginal ? file.from : ""};
    }
    for (auto &[path, file] : files) {
        const std::optional<FileStamp> stamp = FileStamp::of(file.from);
        if (file.action == Action::Copied && stamp && !path.ends_with('/'))
            folder.copiedBytes =
                std::min(folder.copiedBytes + std::min(stamp->size, INT64_MAX / 4), INT64_MAX / 4);
        folder.files.push_back(std::move(file));
    }
}

} // namespace

std::set<std::string> FolderOutput::subfolders() const
{
    std::set<std::string> found;
    const auto addAbove = [&](const std::string &path) {
        for (std::size_t slash = path.find('/'); slash != std::string::npos;
             slash = path.find('/', slash + 1))
            found.insert(path.substr(0, slash + 1));
    };
    for (const ComponentOutput &component : components)
        addAbove(component.prefix);
    for (const FolderFile &file : files) {
        if (file.isInOutput())
            addAbove(file.path);
    }
    return found;
}

bool FolderOutput::replacesWeights(const std::string &path) const
{
    const std::size_t start = path.rfind('/') + 1;
    const auto component = std::ranges::find(components, path.substr(0, start), &ComponentOutput::prefix);
    if (component == components.end())
        return false;
    const std::string name = path.substr(start);
    const std::optional<WeightsName> parsed = parseWeightsName(name);
    // Another rank's file is no shard of ours.
    return name == component->name || name == component->name + ".index.json" ||
           (parsed && parsed->plain == component->name && parsed->variant.empty() &&
            name.find("-of-") != std::string::npos);
}

FolderOutput layOutFolder(const Plan &plan, const CheckpointPtr &output, const OutputRequest &request,
                          Diagnostics &diagnostics, const Context &context)
{
    const FolderLayout layout = folderLayoutOf(plan, *output);
    FolderOutput folder{.weights = output};
    addTexts(plan, layout, folder, diagnostics, context);
    if (namesFloat8(request.quantize))
        folder.weights = storeAsFloat8(plan, layout, output, folder.texts, diagnostics);
    folder.components = splitIntoComponents(plan, layout, folder.weights, request.maxShardBytes, diagnostics);
    removeTextsNamedAsWeights(plan, folder, diagnostics);
    for (const Component &component : layout.components) {
        if (!component.library.empty())
            removeWeightsField(component, layout, folder, diagnostics);
    }
    addFiles(plan, layout, request.path, folder, context);
    reportFolder(plan, *layout.checkpoint, folder, diagnostics);
    return folder;
}

} // namespace tensorgraft
