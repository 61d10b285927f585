#include "core/engine/conversion.h"
#include "core/engine/file_set.h"
#include "core/engine/file_writer.h"
#include "core/engine/staging.h"
#include "core/formats/format.h"
#include "core/formats/output_file.h"

#include <unistd.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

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

void writeFolder(const Conversion &conversion, const Staging &staging, FileWriter &writer)
{
    const std::string &top = conversion.request.path;
    makeSubfolders(conversion.folder, staging.pathOf(""), top);
    for (const PendingFile &file : filesOf(conversion.folder))
        writer.write(file, staging.pathOf(file.path), top + file.path);
}

void writeFileSet(const Conversion &conversion, const Staging &staging, FileWriter &writer)
{
    const FileSet &set = *conversion.fileSet;
    const FileMaker make = [&](const std::string &path, const std::function<void(OutputFile &)> &fill) {
        stageFoldersAbove(staging, set, path);
        writer.write({path, fill}, staging.pathOf(path), set.top + path);
    };
    if (set.folderFormat)
        set.folderFormat->write(*conversion.output, make);
    for (std::size_t rank = 0; set.pattern && rank < set.ranks.size(); ++rank)
        make(set.pattern->pathOf(static_cast<std::int64_t>(rank)),
             [&](OutputFile &file) { conversion.format->write(*set.ranks[rank], file); });
    for (const auto &entry : set.texts)
        make(entry.first, [&](OutputFile &file) { file.write(0, entry.second); });
}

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
    if (!conversion.request.part.empty())
        throw FileError(conversion.request.path, "tasks cannot share this job; leave out --part");
    const auto requireInputsUnchanged = [&] {
        for (const FileStamp &input : filesReadFor(conversion.inputs))
            input.requireUnchanged();
    };
    requireInputsUnchanged();

    const FileSet *set = conversion.fileSet.get();
    Staging staging(set ? set->top : conversion.request.path, bytesToWrite(conversion),
                    set && set->pattern ? Staging::Place::Inside : Staging::Place::Beside);
    FileWriter writer(context, bytesToWrite(conversion));
    const std::string name = fs::path(conversion.request.path).filename();
    try {
        if (set)
            writeFileSet(conversion, staging, writer);
        else if (conversion.isFolder())
            writeFolder(conversion, staging, writer);
        else
            writer.write(
                {name, [&](OutputFile &file) { conversion.format->write(*conversion.output, file); }},
                staging.pathOf(name), conversion.request.path);
        // A training job may have saved over the source meanwhile, and the output would mix two versions.
        requireInputsUnchanged();
        if (beforePublishing)
            beforePublishing();
        context.throwIfStopped();
    } catch (const Cancelled &) {
        discardAtOnce(staging.pathOf(""));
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
    return writer.finish();
}

} // namespace tensorgraft
