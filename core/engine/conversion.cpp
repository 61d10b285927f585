#include "core/engine/conversion.h"

#include "core/engine/output_tree.h"
#include "core/engine/rewritten_files.h"
#include "core/engine/staging.h"
#include "core/formats/format.h"
#include "core/formats/output_file.h"
#include "core/io/access.h"
#include "core/model/encodings/descriptions.h"
#include "core/tensor/stored.h"

#include <sys/stat.h>
#include <unordered_set>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Severity = Diagnostic::Severity;

void copyMode(const std::string &from, const std::string &to, fs::perms added = fs::perms::none)
{
    std::error_code absent;
    const fs::file_status status = fs::status(from, absent);
    if (absent)
        return;
    // A folder hands on the group of the one that it is made in.
    added |= fs::status(to, absent).permissions() & fs::perms::set_gid;
    setMode(to, static_cast<unsigned>((status.permissions() & fs::perms::all) | added));
}

/// As one tensor of bytes, so that a large file is copied as fast as weights are, and can be cancelled.
void copyFile(const std::string &path, OutputFile &out)
{
    const FilePtr file = File::open(path);
    out.writeTensors({{path, rawTensor(file, 0, DType::UInt8, {file->size()}, "its content")}});
    file->stamp().requireUnchanged();
}

std::int64_t bytesToWrite(const Conversion &conversion)
{
    return conversion.tensorBytes + conversion.folder.copiedBytes;
}

/// Writes files into the staging folder, and adds up their progress.
class Run {
public:
    Run(const Conversion &conversion, const Context &context, const Staging &staging)
        : m_conversion(conversion), m_context(context), m_staging(staging)
    {
    }

    /// The file gets the mode of `original`, if there is one.
    void write(const std::string &name, const std::function<void(OutputFile &)> &fill,
               const std::string &original = {})
    {
        const std::string shownPath = m_conversion.request.path + (m_conversion.isFolder() ? name : "");
        Context context = m_context;
        context.onProgress = [this, before = m_done](std::int64_t done, std::int64_t /*total*/) {
            m_done = std::min(before + done, bytesToWrite(m_conversion));
            m_context.progress(m_done, bytesToWrite(m_conversion));
        };
        OutputFile file(m_staging.pathOf(name), shownPath, std::move(context));
        try {
            fill(file);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(shownPath, error.what());
        }
        copyMode(original, file.path());
        file.sync();
        m_files.push_back(shownPath);
    }

    void writeCheckpoint(const std::string &name, const Format &format, const Checkpoint &content)
    {
        write(name, [&](OutputFile &file) { format.write(content, file); });
    }

    void writeFolder()
    {
        const FolderOutput &folder = m_conversion.folder;
        for (const std::string &subfolder : folder.subfolders()) {
            if (::mkdir(m_staging.pathOf(subfolder).c_str(), 0777) != 0)
                throwSystemError(m_conversion.request.path + subfolder, "create it");
            // Its files are still to be written, and one day replaced.
            if (!folder.origin.empty())
                copyMode(folder.origin + subfolder, m_staging.pathOf(subfolder), fs::perms::owner_all);
        }
        for (const ComponentOutput &component : folder.components) {
            for (const Shard &shard : component.shards)
                writeCheckpoint(component.prefix + shard.fileName, *component.format, *shard.content);
            if (component.shards.size() > 1)
                write(component.prefix + component.name + ".index.json",
                      [&](OutputFile &file) { file.write(0, shardIndex(component.shards)); });
        }
        for (const FolderFile &entry : folder.files) {
            if (const auto text = folder.texts.find(entry.path); text != folder.texts.end())
                write(entry.path, [&](OutputFile &file) { file.write(0, text->second); }, entry.from);
            else if (entry.action == FolderFile::Action::Copied && !entry.path.ends_with('/'))
                write(entry.path, [&](OutputFile &file) { copyFile(entry.from, file); }, entry.from);
        }
    }

    std::vector<std::string> finish()
    {
        m_context.progress(bytesToWrite(m_conversion), bytesToWrite(m_conversion));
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

Conversion prepareConversion(const Plan &plan, const OutputRequest &request, const Context &context)
{
    Conversion conversion{.request = request, .diagnostics = plan.diagnostics, .inputs = plan.inputs};
    conversion.format = &formatForOutput(conversion.isFolder() ? "model.safetensors" : request.path);
    if (request.maxShardBytes > 0 && !conversion.isFolder())
        throw FileError(request.path, "shards need a folder; end the output with /");
    Diagnostics &diagnostics = conversion.diagnostics;
    conversion.output =
        std::make_shared<Checkpoint>(assembleOutput(plan, conversion.format->nests, diagnostics));
    if (conversion.isFolder()) {
        conversion.folder =
            layOutFolder(plan, conversion.output, request.path, request.maxShardBytes, diagnostics, context);
        if (!conversion.folder.components.empty())
            conversion.format = conversion.folder.components.front().format;
    } else {
        reportUnwrittenFiles(plan, diagnostics);
        for (const auto check : {conversion.format->check, conversion.format->checkFile}) {
            if (check)
                std::ranges::move(check(*conversion.output), std::back_inserter(diagnostics));
        }
        if (std::erase_if(diagnostics, [](const Diagnostic &d) { return d.kind == "file"; }) +
                plan.output.files.size() >
            0)
            diagnostics.push_back(
                {Severity::Note, "left_out",
                 "the recipe also writes files such as config.json, when the output ends with /"});
    }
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

    Staging staging(conversion.request.path, bytesToWrite(conversion));
    Run run(conversion, context, staging);
    const std::string name = fs::path(conversion.request.path).filename();
    try {
        if (conversion.isFolder())
            run.writeFolder();
        else
            run.writeCheckpoint(name, *conversion.format, *conversion.output);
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
        staging.publishFolder(conversion.request.force, [&](const std::string &path) {
            return conversion.folder.replacesWeights(path);
        });
    else
        staging.publishFile(name, conversion.request.force);
    return run.finish();
}

} // namespace tensorgraft
