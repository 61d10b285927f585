#include "core/jobs/output_guard.h"

#include "core/base/text.h"
#include "core/engine/file_set.h"
#include "core/engine/staging.h"
#include "core/formats/open/libraries.h"
#include "core/io/directory.h"
#include "core/io/paths.h"
#include "core/model/folders/loaded_files.h"
#include "core/model/model.h"

#include <fmt/core.h>

#include <unistd.h>

namespace tensorgraft::jobs {
namespace {

namespace fs = std::filesystem;

/// Files by their device and inode.
using Identities = std::set<std::pair<std::uint64_t, std::uint64_t>>;

/// The paths in a subfolder, which may be absent.
std::vector<std::string> pathsIn(const Folder &folder, const std::string &prefix)
{
    std::vector<std::string> paths;
    if (folder.hasFolder(prefix + '.'))
        paths = Folder(fs::path(folder.path()) / prefix).list();
    for (std::string &path : paths)
        path.insert(0, prefix);
    return paths;
}

bool isStandardWeights(const fs::path &path)
{
    return isStandardWeightsName(path.filename().string());
}

/// Also the files of a model's folder that no job has had to open.
Identities identitiesOf(const InputFiles &inputs)
{
    std::vector<std::string> paths = inputs.others;
    for (const CheckpointPtr &checkpoint : inputs.checkpoints) {
        const FolderPtr &folder = checkpoint->folder();
        if (!folder)
            continue;
        const ModelFolder &model = modelOf(*checkpoint).folder;
        std::set<std::string> own = loadedFiles(*folder, model);
        if (model.isWhole) {
            std::vector<std::string> prefixes = model.members;
            prefixes.emplace_back();
            for (const std::string &prefix : prefixes)
                std::ranges::copy_if(pathsIn(*folder, prefix), std::inserter(own, own.end()),
                                     isStandardWeights);
        }
        for (const std::string &path : own)
            paths.push_back(fs::path(folder->path()) / path);
    }
    Identities identities;
    for (const FileStamp &stamp : filesReadFor(inputs.checkpoints)) {
        identities.emplace(stamp.device, stamp.inode);
        // An input that was saved anew since it was read is as dear as the old one.
        paths.push_back(stamp.path);
    }
    for (const std::string &path : paths) {
        if (const std::optional<FileStamp> stamp = FileStamp::of(path))
            identities.emplace(stamp->device, stamp->inode);
    }
    return identities;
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

void checkReplaceable(const std::string &path, const Identities &inputs)
{
    std::error_code absent;
    const fs::file_status status = fs::status(path, absent);
    if (fs::is_directory(status))
        throw FileError(path, "it is a folder, and the output needs its name for a file");
    if (fs::is_other(status))
        throw FileError(path, "it is a pipe, a socket or a device, which is never replaced; choose a file");
    if (const auto stamp = FileStamp::of(path); stamp && inputs.contains({stamp->device, stamp->inode}))
        throw FileError(path, "it is also an input, which is never replaced; choose another output");
}

void requireForce(const std::string &path, bool force)
{
    if (!force)
        throw FileError(path, "it exists; use --force to replace it");
}

/// Its files can be put in place together with the others only if it is an ordinary part of the output.
void checkSubfolder(const std::string &output, const std::string &subfolder)
{
    const std::string path = fs::path(output + subfolder).parent_path();
    std::error_code absent;
    if (!fs::exists(fs::symlink_status(path, absent)))
        return;
    if (!isRealFolder(path))
        throw FileError(path, "it is a file or a link, and the output needs its name for a folder");
    const std::optional<FileStamp> inner = FileStamp::of(path);
    const std::optional<FileStamp> outer = FileStamp::of(output);
    if (inner && outer && inner->device != outer->device)
        throw FileError(path, "it is on another file system than the output; choose another output");
    if (::access(path.c_str(), R_OK | W_OK | X_OK) != 0)
        throwSystemError(path, "write in it");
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

    const FolderOutput &folder = conversion.folder;
    for (const std::string &subfolder : folder.subfolders())
        checkSubfolder(path, subfolder);
    InputFiles all = inputs;
    std::ranges::transform(folder.files, std::back_inserter(all.others), &FolderFile::from);
    const Identities identities = identitiesOf(all);
    for (const ComponentOutput &component : folder.components) {
        for (const std::string &there : pathsIn(Folder(path), component.prefix)) {
            if (folder.replacesWeights(there))
                checkReplaceable(path + there, identities);
        }
    }
    for (const FolderFile &file : folder.files) {
        // A link to the original gives way to a copy, and the original stays.
        const bool isLinked =
            file.action == FolderFile::Action::Copied && fs::equivalent(file.from, path + file.path, unknown);
        if (file.isInOutput() && !file.path.ends_with('/') && !isLinked)
            checkReplaceable(path + file.path, identities);
    }
    requireForce(path, conversion.request.force);
    return true;
}

bool guardFileSet(const Conversion &conversion, const InputFiles &inputs)
{
    const FileSet &set = *conversion.fileSet;
    if (!isTaken(set.top, fs::path(set.top).parent_path()))
        return false;
    if (std::error_code unknown; !fs::is_directory(set.top, unknown))
        throw FileError(set.top, "it is a file, not a folder");

    std::vector<std::string> paths = set.formerFiles();
    for (std::size_t rank = 0; set.pattern && rank < set.ranks.size(); ++rank)
        paths.push_back(set.pattern->pathOf(static_cast<std::int64_t>(rank)));
    for (const auto &entry : set.texts)
        paths.push_back(entry.first);
    // A checkpoint has its folder to itself, while ranks may lie among other files.
    bool replaces = set.folderFormat && !isEmptyFolder(set.top);
    // Not all of a checkpoint's files are opened before they are read.
    for (const CheckpointPtr &input : replaces ? inputs.checkpoints : std::vector<CheckpointPtr>()) {
        if (std::error_code absent; input->folder() && input->contents().format == conversion.format->name &&
                                    fs::equivalent(input->folder()->path(), set.top, absent))
            throw FileError(set.top, "it is also an input, which is never replaced; choose another output");
    }
    const Identities identities = identitiesOf(inputs);
    for (const std::string &path : paths) {
        for (std::size_t slash = path.find('/'); slash != std::string::npos;
             slash = path.find('/', slash + 1))
            checkSubfolder(set.top, path.substr(0, slash + 1));
        checkReplaceable(set.top + path, identities);
        std::error_code absent;
        if (!replaces && fs::exists(fs::symlink_status(set.top + path, absent))) {
            requireForce(set.top + path, conversion.request.force);
            replaces = true;
        }
    }
    if (replaces)
        requireForce(set.top, conversion.request.force);
    return replaces;
}

/// Whatever else the folder has could be taken for a part of the checkpoint, or for the checkpoint itself.
void requireNothingElse(const FileSet &set)
{
    if (std::error_code absent; !fs::is_directory(set.top, absent))
        return;
    std::vector<std::string> others;
    std::ranges::set_difference(treeUnder(set.top).files, set.formerFiles(), std::back_inserter(others));
    std::erase_if(others, [](const std::string &path) { return path.starts_with(stagingPrefix); });
    if (!others.empty())
        throw FileError(set.top,
                        fmt::format("it holds {}, and {} needs a folder of its own; move that away, or "
                                    "choose another output",
                                    listSome(others), set.folderFormat->format.name));
}

/// An earlier output has the ranks from 0 on, spelled as the pattern spells them. Another file that fits it,
/// such as `step1000.pt`, may be anything: it must neither be deleted nor stay to pass for a rank.
void requireOnlyRanks(const FileSet &set, const RankPattern &pattern)
{
    std::vector<std::string> others = set.formerFiles();
    for (std::int64_t rank = 0; std::erase(others, pattern.pathOf(rank)) > 0 || rank < std::ssize(set.ranks);)
        ++rank;
    if (!others.empty())
        throw FileError(
            pattern.text(),
            fmt::format("it also fits {}, which is no rank of an earlier output; move that away, or "
                        "choose another output",
                        listSome(others)));
}

/// What a library would load with the new model, though it is another's. Weights that come without a config
/// are meant for the files that are there.
std::vector<std::string> staleFiles(const FolderOutput &output, const Folder &folder)
{
    std::set<std::string> written;
    bool hasConfig = false;
    for (const FolderFile &file : output.files) {
        if (!file.isInOutput())
            continue;
        written.insert(file.path);
        hasConfig |= std::ranges::count(allLibraries(), fs::path(file.path).filename().string(),
                                        &Library::configName) > 0 ||
                     isListed(file.path, "module_lists");
    }
    std::error_code absent;
    if (!hasConfig || fs::equivalent(output.origin, folder.path(), absent))
        return {};
    std::set<std::string> prefixes = output.subfolders();
    prefixes.emplace();
    std::set<std::string> stale;
    for (const std::string &prefix : prefixes)
        std::ranges::set_difference(loadableFiles(folder, prefix), written,
                                    std::inserter(stale, stale.end()));
    return {stale.begin(), stale.end()};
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
    requireWritablePlace(path);
    if (fs::path(path).filename().empty())
        throw FileError(path, "this output needs the name of a file");
    if (!isTaken(path, path))
        return false;
    checkReplaceable(path, identitiesOf(inputs));
    requireForce(path, force);
    return true;
}

bool guardConversion(const Conversion &conversion, const InputFiles &inputs)
{
    if (const FileSet *set = conversion.fileSet.get()) {
        if (!set->pattern)
            requireNothingElse(*set);
        else if (!set->ranks.empty())
            requireOnlyRanks(*set, *set->pattern);
        return guardFileSet(conversion, inputs);
    }
    if (conversion.isFolder())
        return guardFolder(conversion, inputs);
    const std::string &path = conversion.request.path;
    if (std::error_code absent; fs::is_directory(path, absent))
        throw FileError(path, "it is a folder; end it with / to write into it");
    return guardFile(path, conversion.request.force, inputs);
}

void checkApart(const std::string &recipe, const std::string &output)
{
    const fs::path within = fs::weakly_canonical(fs::absolute(recipe))
                                .lexically_relative(fs::weakly_canonical(fs::absolute(output)));
    if (*within.begin() != "..")
        throw FileError(recipe, "it is the output or lies inside it; save the recipe elsewhere");
}

Diagnostics checkOtherWeights(const Conversion &conversion, const Checkpoint *original)
{
    const FileSet *set = conversion.fileSet.get();
    if (set && !set->pattern)
        return {};
    const fs::path output = set ? set->top + set->pattern->pathOf(0) : conversion.request.path;
    const std::string file = output.filename();
    const Folder folder(output.parent_path());
    std::error_code absent;
    // One file among others is not a model's folder, unless a library would take it for one.
    if (!conversion.isFolder() && (!isStandardWeightsName(file) || configsIn(folder).empty()))
        return {};
    if (original && original->folder() && fs::equivalent(original->folder()->path(), folder.path(), absent) &&
        (modelOf(*original).folder.isWhole || !modelOf(*original).folder.components.empty()))
        return {};

    std::vector<std::string> others =
        conversion.isFolder() ? std::vector<std::string>() : pathsIn(folder, "");
    for (const ComponentOutput &component : conversion.folder.components)
        std::ranges::move(pathsIn(folder, component.prefix), std::back_inserter(others));
    std::erase_if(others, [&](const std::string &path) {
        if (!isStandardWeights(path) || !folder.hasFile(path))
            return true;
        const auto isCopy = [&](const FolderFile &copy) { return copy.isInOutput() && copy.path == path; };
        return path == file || (set && set->pattern->rankOf(path)) ||
               conversion.folder.replacesWeights(path) ||
               std::ranges::any_of(conversion.folder.files, isCopy);
    });
    Diagnostics problems;
    const auto report = [&](const std::vector<std::string> &paths, const char *how) {
        if (!paths.empty())
            problems.push_back(
                {Diagnostic::Severity::Problem, "other_weights",
                 fmt::format("{} also holds {}, which a library may load {} the output; move that "
                             "away, or choose another folder",
                             folder.path(), listSome(paths, 8), how)});
    };
    report(others, "in place of");
    if (conversion.isFolder() && fs::is_directory(output, absent))
        report(staleFiles(conversion.folder, folder), "together with");
    return problems;
}

} // namespace tensorgraft::jobs
