#include "core/jobs/output_guard.h"

#include "core/base/text.h"
#include "core/engine/shards.h"
#include "core/engine/staging.h"
#include "core/io/folder.h"
#include "core/model/folders/model_folder.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

namespace fs = std::filesystem;

/// Also the files of a model's folder that no job has had to open.
std::vector<FileStamp> stampsOf(const InputFiles &inputs)
{
    std::vector<std::string> paths = inputs.others;
    for (const CheckpointPtr &checkpoint : inputs.checkpoints) {
        const FolderPtr &folder = checkpoint->folder();
        std::vector<std::string> names = companionsOf(*checkpoint).sure;
        if (std::error_code absent; folder && fs::is_directory(checkpoint->path(), absent))
            std::ranges::copy_if(folder->list(), std::back_inserter(names), isStandardWeightsName);
        for (const std::string &name : names)
            paths.push_back(fs::path(folder->path()) / name);
    }
    std::vector<FileStamp> stamps = filesReadFor(inputs.checkpoints);
    // An input that was saved anew since it was read is as dear as the old one.
    for (const FileStamp &stamp : stamps)
        paths.push_back(stamp.path);
    for (const std::string &path : paths) {
        if (std::optional<FileStamp> stamp = FileStamp::of(path))
            stamps.push_back(std::move(*stamp));
    }
    return stamps;
}

/// Throws unless its folder is there.
bool isTaken(const std::string &path, const fs::path &place)
{
    std::error_code absent;
    if (fs::exists(fs::symlink_status(place, absent)))
        return true;
    if (!fs::is_directory(fs::absolute(place, absent).parent_path(), absent))
        throw FileError(path, fmt::format("the folder {} does not exist", place.parent_path().string()));
    return false;
}

bool isAmong(const std::string &path, const std::vector<FileStamp> &files)
{
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    return stamp &&
           std::ranges::any_of(files, [&](const FileStamp &file) { return file.isSameFile(*stamp); });
}

void checkReplaceable(const std::string &path, const std::vector<FileStamp> &inputs)
{
    std::error_code absent;
    const fs::file_status status = fs::status(path, absent);
    if (fs::is_directory(status))
        throw FileError(path, "it is a folder, and the output needs its name for a file");
    if (fs::is_other(status))
        throw FileError(path, "it is a pipe, a socket or a device, which is never replaced; choose a file");
    if (isAmong(path, inputs))
        throw FileError(path, "it is also an input, which is never replaced; choose another output");
}

void requireForce(const std::string &path, bool force)
{
    if (!force)
        throw FileError(path, "it exists; use --force to replace it");
}

bool guardFolder(const Conversion &conversion, const InputFiles &inputs)
{
    const std::string &path = conversion.request.path;
    if (!isTaken(path, fs::path(path).parent_path()))
        return false;
    std::error_code unknown;
    if (!fs::is_directory(path, unknown))
        throw FileError(path, "it is a file, not a folder");
    if (isEmptyFolder(path))
        return false;

    const std::vector<FileStamp> stamps = stampsOf(inputs);
    for (const std::string &name : Folder(path).list()) {
        if (isWeightsFile(name))
            checkReplaceable(path + name, stamps);
    }
    for (const auto &[name, text] : conversion.writtenFiles)
        checkReplaceable(path + name, stamps);
    for (const auto &[name, from] : conversion.carriedFiles) {
        if (!fs::equivalent(from, path + name, unknown))
            checkReplaceable(path + name, stamps);
    }
    requireForce(path, conversion.request.force);
    return true;
}

} // namespace

InputFiles inputFilesOf(const PlanRequest &request)
{
    InputFiles files;
    for (const PlanSource &source : request.sources)
        files.checkpoints.push_back(source.checkpoint);
    if (request.target)
        files.checkpoints.push_back(request.target);
    if (!request.recipe.text.empty())
        files.others.push_back(request.recipe.path);
    return files;
}

bool guardFile(const std::string &path, bool force, const InputFiles &inputs)
{
    if (fs::path(path).filename().empty())
        throw FileError(path, "this output needs the name of a file");
    if (!isTaken(path, path))
        return false;
    checkReplaceable(path, stampsOf(inputs));
    requireForce(path, force);
    return true;
}

bool guardConversion(const Conversion &conversion, const InputFiles &inputs)
{
    if (conversion.isFolder())
        return guardFolder(conversion, inputs);
    const auto &[path, force, maxShardBytes] = conversion.request;
    if (std::error_code absent; fs::is_directory(path, absent))
        throw FileError(path, "it is a folder; end it with / to write into it");
    return guardFile(path, force, inputs);
}

Diagnostics checkOtherWeights(const Conversion &conversion, const Checkpoint *original)
{
    const fs::path output = conversion.request.path;
    const std::string file = output.filename();
    const Folder folder(output.parent_path());
    std::error_code absent;
    // One file among others is not a model's folder, unless a library would take it for one.
    if (!folder.hasFolder(".") ||
        (!conversion.isFolder() && !(isStandardWeightsName(file) && hasLibraryConfig(folder))))
        return {};
    if (original && original->folder() && fs::equivalent(original->folder()->path(), folder.path(), absent) &&
        !companionsOf(*original).sure.empty())
        return {};

    std::vector<std::string> others = folder.list();
    std::erase_if(others, [&](const std::string &name) {
        const bool isReplaced = conversion.isFolder() ? isWeightsFile(name) : name == file;
        return isReplaced || !isStandardWeightsName(name) || !folder.hasFile(name);
    });
    if (others.empty())
        return {};
    return {{Diagnostic::Severity::Problem, "other_weights",
             fmt::format("{} also holds {}, which a library may load in place of the output; move that away, "
                         "or choose another folder",
                         folder.path(), listSome(others))}};
}

} // namespace tensorgraft::jobs
