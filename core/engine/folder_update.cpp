#include "core/engine/folder_update.h"

#include "core/base/error.h"
#include "core/engine/staging_layout.h"
#include "core/io/file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <ranges>
#include <set>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

bool exchange(const fs::path &a, const fs::path &b)
{
    return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

/// A folder cannot be linked, so a tree of links stands in for it.
bool linkTree(const fs::path &from, const fs::path &to)
{
    if (::linkat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), 0) == 0)
        return true;
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(from, error)) || !fs::create_directory(to, from, error))
        return false;
    for (fs::directory_iterator entry(from, error); !error && entry != fs::end(entry);
         entry.increment(error)) {
        if (!linkTree(entry->path(), to / entry->path().filename()))
            return false;
    }
    return !error;
}

/// A second name for a file, if there is one. A relative link would lead nowhere from another folder.
bool keepAs(const fs::path &file, const fs::path &second)
{
    std::error_code notALink;
    const fs::path target = fs::read_symlink(file, notALink);
    if (!notALink)
        return ::symlink((file.parent_path() / target).c_str(), second.c_str()) == 0;
    return ::linkat(AT_FDCWD, file.c_str(), AT_FDCWD, second.c_str(), 0) == 0 || errno == ENOENT;
}

} // namespace

bool canBeExchanged(const fs::path &folder)
{
    const auto inside = FileStamp::of(folder);
    const auto outside = FileStamp::of(folder.parent_path());
    // A bind mount may be of the same device.
    struct statx status{};
    const bool isMountPoint = ::statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
                              (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
    std::error_code unknown;
    const bool isWorkedIn = (fs::current_path(unknown) / "").string().starts_with((folder / "").string());
    return !isWorkedIn && inside && outside && inside->device == outside->device && !isMountPoint &&
           ::access(folder.parent_path().c_str(), W_OK) == 0 && ::access(folder.c_str(), W_OK) == 0;
}

std::vector<std::string> FolderUpdate::pathsIn(const fs::path &top) const
{
    const std::set<std::string> folders(written.folders.begin(), written.folders.end());
    std::vector<std::string> paths;
    for (const std::string &folder : written.folders) {
        for (const std::string &name :
             isRealFolder(top / folder) ? namesIn(top / folder) : std::vector<std::string>()) {
            if (!folders.contains(folder + name + '/'))
                paths.push_back(folder + name);
        }
    }
    return paths;
}

bool FolderUpdate::isWritten(const std::string &path) const
{
    return std::ranges::binary_search(written.files, path);
}

std::vector<std::string> FolderUpdate::changingPaths() const
{
    std::vector<std::string> paths = written.files;
    std::ranges::copy_if(pathsIn(output), std::back_inserter(paths),
                         [&](const std::string &path) { return isObsolete(path) && !isWritten(path); });
    return paths;
}

bool FolderUpdate::mirrorFolders(const fs::path &from, const fs::path &to) const
{
    return std::ranges::all_of(written.folders, [&](const std::string &folder) {
        std::error_code error;
        if (isRealFolder(from / folder) && !isRealFolder(to / folder))
            fs::create_directory(to / folder, from / folder, error);
        return !error;
    });
}

void FolderUpdate::syncFolders(const fs::path &top) const
{
    for (const std::string &folder : written.folders)
        syncFolder(top / folder);
}

bool FolderUpdate::byRenaming() const
{
    const std::vector<std::string> paths = changingPaths();
    const auto isThere = [&](const std::string &folder) { return isRealFolder(output / folder); };
    if (paths.size() != 1 || !std::ranges::all_of(written.folders, isThere))
        return false;
    requirePlaced(moveFile(staging / staged::content / paths[0], output / paths[0]), output);
    syncFolders(output);
    return true;
}

/// Links all that stays into the new folder, and swaps the two. The old one is then brought up to date out
/// of sight and swapped back, so that it keeps its owner, its rights and any shell inside it. At any moment
/// the output is whole.
bool FolderUpdate::byExchange() const
{
    const fs::path content = staging / staged::content;
    const fs::path mark = staging / staged::swapped;
    const auto stays = [&](const std::string &path) { return !isObsolete(path) && !isWritten(path); };
    const auto linkInto = [&](const std::string &path) { return linkTree(output / path, content / path); };
    std::error_code error;
    const auto takeMode = [&](const std::string &folder) {
        if (isRealFolder(output / folder))
            fs::permissions(content / folder, fs::status(output / folder, error).permissions(), error);
        return !error;
    };
    const std::vector<std::string> before = pathsIn(output);
    bool isReady = std::ranges::all_of(written.folders, takeMode) &&
                   std::ranges::all_of(before | std::views::filter(stays), linkInto);
    syncFolders(content);
    if (!isReady || ::symlink(output.filename().c_str(), mark.c_str()) != 0 || !exchange(content, output)) {
        requirePlaced(::unlink(mark.c_str()) == 0 || errno == ENOENT, output);
        for (const std::string &path : pathsIn(content)) {
            if (stays(path) && fs::remove_all(content / path, error) == static_cast<std::uintmax_t>(-1))
                throw FileError(output.string(), "cannot put it in place: " + error.message());
        }
        return false;
    }

    for (const std::string &path : before) {
        if (!stays(path))
            isReady = ::unlink((content / path).c_str()) == 0 && isReady;
    }
    isReady = isReady && mirrorFolders(output, content) && std::ranges::all_of(written.files, linkInto);
    syncFolders(content);
    const bool isBack = isReady && exchange(content, output);
    // What is about to be deleted hands over whatever appeared meanwhile, and any originals.
    for (const std::string &path : pathsIn(content)) {
        if (stays(path) && (isBack || !exchange(content / path, output / path)))
            ::renameat2(AT_FDCWD, (content / path).c_str(), AT_FDCWD, (output / path).c_str(),
                        RENAME_NOREPLACE);
    }
    return true;
}

/// Each path that changes becomes a link through the pivot, which still leads to the old files. Turning the
/// pivot then changes all of them at once. A path that one side lacks leads nowhere, and so is absent.
bool FolderUpdate::byLinks() const
{
    const std::vector<std::string> paths = changingPaths();
    const auto point = [&](const fs::path &link, const fs::path &target) {
        return ::symlink(target.c_str(), (staging / "link").c_str()) == 0 && moveFile(staging / "link", link);
    };

    const fs::path old = staging / staged::old;
    requirePlaced(mirrorFolders(output, old), output);
    const auto keep = [&](const std::string &path) { return keepAs(output / path, old / path); };
    const bool isReady = std::ranges::all_of(paths, keep) && point(staging / staged::pivot, staged::old);
    if (!isReady && (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS))
        return false;
    requirePlaced(isReady, output);
    // Other users read through it for a moment.
    ::chmod(staging.c_str(), 0755);
    syncFolders(old);
    syncFolder(staging);
    syncFolder(output);

    requirePlaced(mirrorFolders(staging / staged::content, output), output);
    for (const std::string &path : paths) {
        const fs::path link = output / path;
        requirePlaced(point(link, (staging / staged::pivot / path).lexically_relative(link.parent_path())),
                      output);
    }
    syncFolders(output);
    requirePlaced(point(staging / staged::pivot, staged::content), output);
    syncFolder(staging);
    return true;
}

/// All old files leave before a new one comes, so the folder never holds a mixture. Settling brings the new
/// ones in, or after a failure here the old ones back.
void FolderUpdate::fileByFile() const
{
    const fs::path aside = staging / staged::displacing;
    requirePlaced(mirrorFolders(output, aside), output);
    for (const std::string &path : changingPaths())
        requirePlaced(moveFile(output / path, aside / path) || errno == ENOENT, output);
    syncFolders(output);
    requirePlaced(moveFile(aside, staging / staged::displaced), output);
    syncFolder(staging);
}

} // namespace tensorgraft
