#include "core/engine/conversion.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/engine/output_tree.h"
#include "core/engine/rewritten_files.h"
#include "core/engine/shards.h"
#include "core/engine/staging.h"
#include "core/formats/format.h"
#include "core/formats/output_file.h"
#include "core/model/encodings/descriptions.h"
#include "core/model/folders/model_folder.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;

constexpr std::int64_t defaultShardBytes = 5'000'000'000;

bool isWritten(const Conversion &conversion, const std::string &name)
{
    return std::ranges::any_of(conversion.writtenFiles, [&](const auto &file) { return file.first == name; });
}

/// From the target's folder, or without one from the source's.
void listCarriedFiles(const Plan &plan, Conversion &conversion)
{
    const Checkpoint &model = *(plan.target ? *plan.target : plan.source).checkpoint();
    Companions companions = companionsOf(model);
    std::vector<std::string> carried;
    for (const std::string &name : companions.sure) {
        if (isWritten(conversion, name))
            continue;
        try {
            conversion.carriedFiles.emplace_back(name, model.folder()->resolve(name));
            carried.push_back(name);
        } catch (const Error &error) {
            conversion.diagnostics.push_back(
                {Severity::Problem, "left_out", fmt::format("{} cannot be copied: {}", name, error.what())});
        }
    }
    // A folder that has its config need not have all that a recipe would write with it.
    const bool hasSome = std::ranges::any_of(
        plan.output.files, [&](const Field &file) { return std::ranges::count(carried, file.name) > 0; });
    for (const Field &file : plan.output.files) {
        if (file.value.isNull() && !hasSome)
            conversion.diagnostics.push_back(
                {Severity::Warning, "left_out",
                 fmt::format(
                     "the folder gets no {}: the recipe leaves it to be copied, and there is none to copy",
                     file.name)});
    }
    if (!carried.empty()) {
        conversion.diagnostics.push_back(
            {Severity::Note, "carried",
             fmt::format("copied from {}: {}", model.folder()->path(), listSome(carried, 8))});
    }
    std::erase_if(companions.possible, [&](const std::string &name) { return isWritten(conversion, name); });
    if (!companions.possible.empty()) {
        conversion.diagnostics.push_back(
            {Severity::Warning, "left_out",
             fmt::format(
                 "not copied, since nothing shows that they belong to {}: {}; if they do, name their folder "
                 "or copy them",
                 model.path(), listSome(companions.possible, 8))});
    }
}

void listFolderFiles(const Plan &plan, Conversion &conversion)
{
    // The plan only warns of a file that it cannot make, since only a folder needs it.
    for (Diagnostic &diagnostic : conversion.diagnostics) {
        if (diagnostic.kind == "file")
            diagnostic.severity = Severity::Problem;
    }
    for (const Field &file : plan.output.files) {
        if (file.value.isNull())
            continue;
        if (isWeightsFile(file.name))
            conversion.diagnostics.push_back(
                {Severity::Problem, "output",
                 fmt::format("the recipe's file {} has a name that the weights use", file.name)});
        conversion.writtenFiles.emplace_back(
            file.name, file.value.isText()
                           ? file.value.asText()
                           : toJson(file.value, JsonLayout::Indented, NonFinite::AsPython) + '\n');
    }
    rewriteFiles(plan, conversion.writtenFiles, conversion.diagnostics);
    listCarriedFiles(plan, conversion);
}

std::vector<Shard> shardsOf(const Conversion &conversion)
{
    const std::int64_t limit = conversion.request.maxShardBytes;
    return splitIntoShards(conversion.output, limit > 0 ? limit : defaultShardBytes);
}

Diagnostics checkFiles(const Conversion &conversion)
{
    const auto check = conversion.format->checkFile;
    Diagnostics asOneFile = check ? check(*conversion.output) : Diagnostics();
    if (asOneFile.empty() || !conversion.isFolder())
        return asOneFile;
    for (const Shard &shard : shardsOf(conversion)) {
        if (Diagnostics found = check(*shard.content); !found.empty())
            return found;
    }
    return {};
}

void copyFile(const std::string &path, OutputFile &out)
{
    const FilePtr file = File::open(path);
    // The copy of a private file is private.
    std::error_code noModes;
    fs::permissions(out.path(),
                    ~fs::status(path, noModes).permissions() & (fs::perms::group_all | fs::perms::others_all),
                    fs::perm_options::remove, noModes);
    for (std::int64_t at = 0; at < file->size(); at += blockBytes)
        out.write(at, file->readText(at, std::min(blockBytes, file->size() - at)));
}

/// Writes files into the staging folder, and adds up their progress.
class Run {
public:
    Run(const Conversion &conversion, const Context &context, const Staging &staging)
        : m_conversion(conversion), m_context(context), m_staging(staging)
    {
    }

    void write(const std::string &name, const std::function<void(OutputFile &)> &fill)
    {
        const std::string shownPath = m_conversion.request.path + (m_conversion.isFolder() ? name : "");
        Context context = m_context;
        context.onProgress = [this, before = m_done](std::int64_t done, std::int64_t /*total*/) {
            m_done = std::min(before + done, m_conversion.tensorBytes);
            m_context.progress(m_done, m_conversion.tensorBytes);
        };
        OutputFile file(m_staging.pathOf(name), shownPath, std::move(context));
        try {
            fill(file);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(shownPath, error.what());
        }
        file.sync();
        m_files.push_back(shownPath);
    }

    void writeCheckpoint(const std::string &name, const Checkpoint &content)
    {
        write(name, [&](OutputFile &file) { m_conversion.format->write(content, file); });
    }

    void writeFolder()
    {
        const std::vector<Shard> shards = shardsOf(m_conversion);
        for (const Shard &shard : shards)
            writeCheckpoint(shard.fileName, *shard.content);
        if (shards.size() > 1)
            write(std::string(shardIndexName), [&](OutputFile &file) { file.write(0, shardIndex(shards)); });
        for (const auto &written : m_conversion.writtenFiles)
            write(written.first, [&](OutputFile &file) { file.write(0, written.second); });
        for (const auto &carried : m_conversion.carriedFiles)
            write(carried.first, [&](OutputFile &file) { copyFile(carried.second, file); });
    }

    std::vector<std::string> finish()
    {
        m_context.progress(m_conversion.tensorBytes, m_conversion.tensorBytes);
        return std::move(m_files);
    }

private:
    const Conversion &m_conversion;
    const Context &m_context;
    const Staging &m_staging;
    std::vector<std::string> m_files;
    std::int64_t m_done = 0;
};

} // namespace

Conversion prepareConversion(const Plan &plan, const OutputRequest &request)
{
    Conversion conversion{.request = request, .diagnostics = plan.diagnostics, .inputs = plan.inputs};
    conversion.format = &formatForOutput(conversion.isFolder() ? "model.safetensors" : request.path);
    if (request.maxShardBytes > 0 && !conversion.isFolder())
        throw FileError(request.path, "shards need a folder; end the output with /");
    Diagnostics &diagnostics = conversion.diagnostics;
    conversion.output =
        std::make_shared<Checkpoint>(assembleOutput(plan, conversion.format->nests, diagnostics));
    if (conversion.format->check)
        std::ranges::move(conversion.format->check(*conversion.output), std::back_inserter(diagnostics));
    checkDescriptionsAreKept(plan.composites, *conversion.format, diagnostics);
    std::ranges::move(checkFiles(conversion), std::back_inserter(diagnostics));
    if (conversion.isFolder())
        listFolderFiles(plan, conversion);
    else if (std::erase_if(diagnostics, [](const Diagnostic &d) { return d.kind == "file"; }) +
                 plan.output.files.size() >
             0)
        diagnostics.push_back(
            {Severity::Note, "left_out",
             "the recipe also writes files such as config.json, when the output ends with /"});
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
        // Flat formats write tied tensors once for each key.
        if (!conversion.format->nests || counted.insert(item.tensor().get()).second)
            conversion.tensorBytes = std::min(conversion.tensorBytes + item.tensor()->bytes(), INT64_MAX / 2);
    }
    return conversion;
}

std::vector<FileStamp> filesReadFor(const std::vector<CheckpointPtr> &checkpoints)
{
    std::vector<FileStamp> files;
    for (const CheckpointPtr &checkpoint : checkpoints) {
        if (checkpoint->folder())
            std::ranges::move(checkpoint->folder()->openedFiles(), std::back_inserter(files));
    }
    return files;
}

std::vector<std::string> runConversion(const Conversion &conversion, const Context &context,
                                       const std::function<void()> &beforePublishing)
{
    if (hasProblems(conversion.diagnostics))
        throw FileError(conversion.request.path, "it is not written, because the plan has problems");
    const auto requireInputsUnchanged = [&] {
        for (const FileStamp &input : filesReadFor(conversion.inputs))
            input.requireUnchanged();
    };
    requireInputsUnchanged();

    Staging staging(conversion.request.path, conversion.tensorBytes);
    Run run(conversion, context, staging);
    const std::string name = fs::path(conversion.request.path).filename();
    try {
        if (conversion.isFolder())
            run.writeFolder();
        else
            run.writeCheckpoint(name, *conversion.output);
        // A training job may have saved over the source meanwhile, and the output would mix two versions.
        requireInputsUnchanged();
        if (beforePublishing)
            beforePublishing();
        context.throwIfStopped();
    } catch (const Cancelled &) {
        staging.discardAtOnce();
        throw;
    }
    if (conversion.isFolder())
        staging.publishFolder(conversion.request.force, isWeightsFile);
    else
        staging.publishFile(name, conversion.request.force);
    return run.finish();
}

} // namespace tensorgraft
