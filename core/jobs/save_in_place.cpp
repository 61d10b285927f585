#include "core/jobs/save_in_place.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/engine/conversion.h"
#include "core/engine/replacing.h"
#include "core/engine/rewritten_files.h"
#include "core/formats/open/libraries.h"
#include "core/formats/output_file.h"
#include "core/io/paths.h"
#include "core/jobs/policy.h"
#include "core/model/model.h"

#include <fmt/core.h>

#include <unistd.h>

namespace tensorgraft::jobs {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;

/// Something of the input would not be in the output. In a copy that may be allowed.
constexpr std::string_view losses[] = {"left_out", "partial", "duplicate_key", "absent_data",
                                       "guessed_dtype"};

/// Its files are shared by revisions, and named by their content.
bool isInHubCache(const fs::path &file)
{
    for (fs::path above = file; above.has_relative_path(); above = above.parent_path()) {
        const std::string repository = above.parent_path().filename();
        const bool isRepository = repository.starts_with("models--") ||
                                  repository.starts_with("datasets--") || repository.starts_with("spaces--");
        if ((isRepository && (above.filename() == "snapshots" || above.filename() == "blobs")) ||
            (above.filename() == "blobs" && isNameTaken(above / ".huggingface-shared-blobs")))
            return true;
    }
    return false;
}

void requireOwn(const std::string &path)
{
    if (isHubPath(path))
        throw FileError(path, "it is on the Hub, which is only read");
    const std::string real = realPathOf(path);
    if (isInHubCache(fs::absolute(path).lexically_normal()) || isInHubCache(real))
        throw FileError(path,
                        "it lies in the Hub's cache, where other programs take it for the published model");
    if (real.starts_with(realPathOf(resourcePath("")) + '/'))
        throw FileError(path, "it is a part of Tensorgraft");
}

/// Renaming would replace it all the same, and root may write anything.
void checkReplaceable(const std::string &path, Diagnostics &diagnostics)
{
    requireOwn(path);
    std::error_code absent;
    const fs::file_status status = fs::status(path, absent);
    if (absent)
        return;
    using enum fs::perms;
    if ((status.permissions() & (owner_write | group_write | others_write)) == none ||
        ::access(path.c_str(), W_OK) != 0)
        throw FileError(path, "it is read-only");
    if (const auto names = static_cast<std::int64_t>(fs::hard_link_count(path, absent)); names > 1)
        diagnostics.push_back({Severity::Warning, "changed",
                               fmt::format("{} has {}, under which the old content stays", path,
                                           counted(names - 1, "other hard link"))});
}

/// A library may load those, and they are not edited.
void checkOtherCopies(const Checkpoint &source, const FileChanges &weights, bool changesConfig,
                      Diagnostics &diagnostics)
{
    const ModelFolder &model = modelOf(source).folder;
    std::vector<std::string> others;
    for (const Component &component : model.components) {
        const auto isHere = [&](const PendingFile &file) {
            return model.componentOf(file.path) == &component;
        };
        if (std::ranges::none_of(weights.written, isHere))
            continue;
        for (const std::string &name : source.folder()->list(component.prefix + '.')) {
            if (isStandardWeightsName(name) &&
                std::ranges::count(model.weightFiles, component.prefix + name) == 0)
                others.push_back(component.prefix + name);
        }
    }
    if (!others.empty())
        diagnostics.push_back(
            {changesConfig ? Severity::Problem : Severity::Warning, "other_weights",
             fmt::format("the folder also holds {}, which a library may load in place of the "
                         "edited weights{}",
                         listSome(others, 8),
                         changesConfig ? ", and which the new config does not describe" : "")});
}

FileChanges layOut(const PlanRequest &request, Diagnostics &diagnostics, const Context &context)
{
    Plan plan = run(request, context).plan;
    const Checkpoint &source = *plan.source.checkpoint();
    if (!plan.output.files.empty())
        throw FileError(source.path(),
                        "the recipe writes a folder of its own, with " + plan.output.files.front().name);
    FileTexts texts;
    Diagnostics ofTexts;
    rewriteFiles(plan, texts, ofTexts, context);
    plan.output.config.clear();
    plan.output.tokens = {};
    FileChanges changes = layOutAsStored(plan, request, diagnostics, context);
    std::ranges::move(ofTexts, std::back_inserter(diagnostics));
    checkOtherCopies(source, changes, !texts.empty(), diagnostics);
    for (const auto &entry : texts)
        changes.written.push_back({entry.first,
                                   [text = entry.second](OutputFile &file) { file.write(0, text); },
                                   std::ssize(entry.second)});
    return changes;
}

} // namespace

SaveInPlaceResult run(const SaveInPlaceRequest &request, const Context &context)
{
    PlanRequest asked = request.plan;
    if (asked.target || asked.reverse || asked.sources.size() != 1 || !asked.sources.front().prefix.empty() ||
        !asked.sources.front().checkpoint->folder())
        throw Error("only a checkpoint that is open by itself can be saved in place");
    asked.keepRest = true;
    const CheckpointPtr source = asked.sources.front().checkpoint;
    const fs::path top = source->folder()->path();
    requireOwn(source->path());
    // After a killed save the files may be links into its staging folder, or have second names there.
    clearReplacement(top, {});
    std::vector<FileStamp> stamps = filesReadFor({source});
    const auto requireUnchanged = [&] { std::ranges::for_each(stamps, &FileStamp::requireUnchanged); };
    requireUnchanged();
    compute::checkDevice(context.device);

    Log log(Policy(asked), context);
    Diagnostics diagnostics;
    const FileChanges changes = layOut(asked, diagnostics, context);
    SaveInPlaceResult result{{.recipePath = asked.recipe.path}, top, {}, changes.removed};
    for (const PendingFile &file : changes.written) {
        result.written.push_back(file.path);
        result.bytes = std::min(result.bytes + file.bytes, INT64_MAX / 2);
    }
    for (const auto *paths : {&result.written, &result.removed}) {
        for (const std::string &path : *paths) {
            checkReplaceable(top / path, diagnostics);
            if (const std::optional<FileStamp> stamp = FileStamp::of(top / path))
                stamps.push_back(*stamp);
        }
    }
    requireReplaceableAtOnce(top, changes);
    for (Diagnostic &diagnostic : diagnostics) {
        if (std::ranges::count(losses, diagnostic.kind) > 0)
            diagnostic = {Severity::Problem, "unsupported",
                          diagnostic.message + "; nothing may be lost in place", diagnostic.key};
    }
    log.add(diagnostics);
    if (!request.dryRun && !changes.written.empty()) {
        log.attempt([&] {
            replaceFiles(top, changes, log.context(), [&] {
                log.stopAtProblem();
                requireUnchanged();
            });
        });
    }
    result.diagnostics = log.diagnostics();
    return result;
}

bool tidyAfterSave(const std::string &folder, const std::vector<std::string> &written)
{
    return clearReplacement(folder, written);
}

} // namespace tensorgraft::jobs
