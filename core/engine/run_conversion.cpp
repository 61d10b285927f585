#include "core/engine/conversion.h"
#include "core/engine/file_set.h"
#include "core/engine/staging.h"
#include "core/formats/format.h"
#include "core/formats/output_file.h"
#include "core/io/access.h"
#include "core/tensor/stored.h"

#include <sys/stat.h>
#include <unistd.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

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

void stageFoldersAbove(const Staging &staging, const FileSet &set, const std::string &path)
{
    std::error_code error;
    fs::create_directories(fs::path(staging.pathOf(path)).parent_path(), error);
    if (error)
        throw FileError(set.top + path, "cannot create its folder: " + error.message());
}

void publishFileSet(Staging &staging, const FileSet &set, bool force)
{
    const std::vector<std::string> former = set.formerFiles();
    // Only in a folder that is staged do obsolete files go.
    for (const std::string &path : former)
        stageFoldersAbove(staging, set, path);
    // Ranks may join other files in a folder, which replaces nothing.
    staging.publishFolder(force || set.pattern.has_value(),
                          [&](const std::string &path) { return std::ranges::binary_search(former, path); });
    // Also the folder of a higher rank that a killed run has emptied.
    std::vector<std::string> emptied = former;
    for (const auto &rank : set.pattern ? set.pattern->find() : std::multimap<std::int64_t, std::string>())
        emptied.push_back(rank.second);
    for (const std::string &path : emptied) {
        fs::path folder = fs::path(path).parent_path();
        while (!folder.empty() && ::rmdir((set.top / folder).c_str()) == 0)
            folder = folder.parent_path();
    }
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
        const std::string shownPath = m_conversion.fileSet
                                          ? m_conversion.fileSet->top + name
                                          : m_conversion.request.path + (m_conversion.isFolder() ? name : "");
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

    void writeFileSet()
    {
        const FileSet &set = *m_conversion.fileSet;
        const FileMaker make = [&](const std::string &path, const std::function<void(OutputFile &)> &fill) {
            stageFoldersAbove(m_staging, set, path);
            write(path, fill);
        };
        if (set.folderFormat)
            set.folderFormat->write(*m_conversion.output, make);
        for (std::size_t rank = 0; set.pattern && rank < set.ranks.size(); ++rank)
            make(set.pattern->pathOf(static_cast<std::int64_t>(rank)),
                 [&](OutputFile &file) { m_conversion.format->write(*set.ranks[rank], file); });
        for (const auto &entry : set.texts)
            make(entry.first, [&](OutputFile &file) { file.write(0, entry.second); });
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

    const FileSet *set = conversion.fileSet.get();
    Staging staging(set ? set->top : conversion.request.path, bytesToWrite(conversion),
                    set && set->pattern ? Staging::Place::Inside : Staging::Place::Beside);
    Run run(conversion, context, staging);
    const std::string name = fs::path(conversion.request.path).filename();
    try {
        if (set)
            run.writeFileSet();
        else if (conversion.isFolder())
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
    if (set)
        publishFileSet(staging, *set, conversion.request.force);
    else if (conversion.isFolder())
        staging.publishFolder(conversion.request.force, [&](const std::string &path) {
            return conversion.folder.replacesWeights(path);
        });
    else
        staging.publishFile(name, conversion.request.force);
    return run.finish();
}

} // namespace tensorgraft
