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
    for (const std::string &name : namesIn(output)) {
        const fs::path target = targetOf(output / name);
        if (target.parent_path() == staging.filename() / staged::pivot &&
            !moveFile(output / target, output / name))
            requirePlaced(errno == ENOENT && ::unlink((output / name).c_str()) == 0, output / name);
    }
    syncFolder(output);
}

void fillFreeNames(const fs::path &from, const fs::path &output)
{
    for (const std::string &name : namesIn(from))
        requirePlaced(statusOf(output / name) || moveFile(from / name, output / name), output / name);
    syncFolder(output);
}

/// Whether it is, or holds, a file that has no other name and came after `time`.
bool holdsLoneFile(const fs::path &path, const timespec &time)
{
    const std::optional<struct stat> status = statusOf(path);
    if (status && S_ISDIR(status->st_mode)) {
        return std::ranges::any_of(namesIn(path),
                                   [&](const std::string &name) { return holdsLoneFile(path / name, time); });
    }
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

} // namespace tensorgraft
