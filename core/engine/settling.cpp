#include "core/engine/settling.h"

#include "core/base/error.h"
#include "core/engine/staging_layout.h"
#include "core/io/directory.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <sys/stat.h>
#include <unistd.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

/// Of a link itself. Nothing when it is absent.
std::optional<struct stat> statusOf(const fs::path &path)
{
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0)
        return status;
    requirePlaced(errno == ENOENT, path);
    return std::nullopt;
}

/// Empty unless it is a link.
fs::path targetOf(const fs::path &path)
{
    std::error_code error;
    fs::path target = fs::read_symlink(path, error);
    if (error && error != std::errc::invalid_argument && error != std::errc::no_such_file_or_directory)
        throw FileError(path.string(), "cannot read it: " + error.message());
    return target;
}

/// By their text, since the user may have renamed one.
void replaceLinksByFiles(const fs::path &staging, const fs::path &output)
{
    const std::string pivot = staging.filename() / staged::pivot / "";
    const bool isUndone = targetOf(staging / staged::pivot) == staged::old;
    std::vector<std::string> folders = treeUnder(staging / staged::content).folders;
    std::ranges::reverse(folders);
    for (const std::string &prefix : folders) {
        const fs::path folder = output / prefix;
        if (!isRealFolder(folder))
            continue;
        for (const std::string &name : namesIn(folder)) {
            const fs::path target = targetOf(folder / name);
            if (!withoutStepsUp(target).starts_with(pivot) || moveFile(folder / target, folder / name))
                continue;
            requirePlaced(errno == ENOENT, folder / name);
            // NFS says the same of a rename that it did and was asked for again, and then this is the file.
            if (targetOf(folder / name) == target)
                requirePlaced(::unlink((folder / name).c_str()) == 0, folder / name);
        }
        syncFolder(folder);
        // Only the new output has it, unless the user has put something there since.
        if (isUndone && !isRealFolder(staging / staged::old / prefix))
            requirePlaced(::rmdir(folder.c_str()) == 0 || errno == ENOTEMPTY || errno == EEXIST, folder);
    }
}

void fillFreeNames(const fs::path &from, const fs::path &output)
{
    for (const std::string &name : namesIn(from)) {
        if (isRealFolder(from / name) && isRealFolder(output / name))
            fillFreeNames(from / name, output / name);
        else
            requirePlaced(statusOf(output / name) || moveFile(from / name, output / name), output / name);
    }
    syncFolder(output);
}

/// Whether it is, or holds, a file that has no other name and came after `time`.
bool holdsLoneFile(const fs::path &path, const timespec &time)
{
    if (isRealFolder(path)) {
        return std::ranges::any_of(namesIn(path),
                                   [&](const std::string &name) { return holdsLoneFile(path / name, time); });
    }
    const std::optional<struct stat> status = statusOf(path);
    return status && status->st_nlink == 1 &&
           std::pair(status->st_ctim.tv_sec, status->st_ctim.tv_nsec) > std::pair(time.tv_sec, time.tv_nsec);
}

/// A program that works inside the output follows it into the staging folder, and may save files there.
void rescueLateFiles(const fs::path &staging, const timespec &swappedAt)
{
    if (!holdsLoneFile(staging / staged::content, swappedAt))
        return;
    const fs::path rescued =
        staging.parent_path() / (targetOf(staging / staged::swapped).filename().string() + ".rescued-" +
                                 staging.filename().string().substr(stagingPrefix.size()));
    requirePlaced(moveFile(staging / staged::content, rescued), rescued);
}

} // namespace

void settle(const fs::path &staging)
{
    if (const std::optional<struct stat> mark = statusOf(staging / staged::swapped))
        rescueLateFiles(staging, mark->st_ctim);
    else if (statusOf(staging / staged::pivot))
        replaceLinksByFiles(staging, staging.parent_path());
    else if (statusOf(staging / staged::displacing))
        fillFreeNames(staging / staged::displacing, staging.parent_path());
    else if (statusOf(staging / staged::displaced) && statusOf(staging / staged::content))
        fillFreeNames(staging / staged::content, staging.parent_path());
}

bool hasTurned(const fs::path &staging, const fs::path &file)
{
    return targetOf(staging / staged::pivot) == staged::content || statusOf(staging / staged::displaced) ||
           !statusOf(staging / staged::content / file);
}

} // namespace tensorgraft
