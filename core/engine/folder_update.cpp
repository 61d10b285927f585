#include "core/engine/folder_update.h"

#include "core/base/error.h"
#include "core/engine/staging_layout.h"
#include "core/io/directory.h"
#include "core/io/file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <ranges>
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

std::vector<std::string> FolderUpdate::changingNames() const
{
    std::vector<std::string> names = namesIn(staging / staged::content);
    for (const std::string &name : namesIn(output)) {
        if (isObsolete(name) && std::ranges::count(names, name) == 0)
            names.push_back(name);
    }
    return names;
}

bool FolderUpdate::byRenaming() const
{
    const std::vector<std::string> names = changingNames();
    if (names.size() != 1)
        return false;
    requirePlaced(moveFile(staging / staged::content / names[0], output / names[0]), output);
    syncFolder(output);
    return true;
}

/// Links all that stays into the new folder, and swaps the two. The old one is then brought up to date out
/// of sight and swapped back, so that it keeps its owner, its rights and any shell inside it. At any moment
/// the output is whole.
bool FolderUpdate::byExchange() const
{
    const fs::path content = staging / staged::content;
    const fs::path mark = staging / staged::swapped;
    const std::vector<std::string> written = namesIn(content);
    const auto stays = [&](const std::string &name) {
        return !isObsolete(name) && std::ranges::count(written, name) == 0;
    };
    const auto linkInto = [&](const std::string &name) { return linkTree(output / name, content / name); };
    std::error_code error;
    const std::vector<std::string> before = namesIn(output);
    fs::permissions(content, fs::status(output, error).permissions(), error);
    bool isReady = !error && std::ranges::all_of(before | std::views::filter(stays), linkInto);
    syncFolder(content);
    if (!isReady || ::symlink(output.filename().c_str(), mark.c_str()) != 0 || !exchange(content, output)) {
        requirePlaced(::unlink(mark.c_str()) == 0 || errno == ENOENT, output);
        for (const std::string &name : namesIn(content)) {
            if (stays(name) && fs::remove_all(content / name, error) == static_cast<std::uintmax_t>(-1))
                throw FileError(output.string(), "cannot put it in place: " + error.message());
        }
        return false;
    }

    for (const std::string &name : before) {
        if (!stays(name))
            isReady = ::unlink((content / name).c_str()) == 0 && isReady;
    }
    isReady = isReady && std::ranges::all_of(written, linkInto);
    syncFolder(content);
    const bool isBack = isReady && exchange(content, output);
    // What is about to be deleted hands over whatever appeared meanwhile, and any originals.
    for (const std::string &name : namesIn(content)) {
        if (stays(name) && (isBack || !exchange(content / name, output / name)))
            ::renameat2(AT_FDCWD, (content / name).c_str(), AT_FDCWD, (output / name).c_str(),
                        RENAME_NOREPLACE);
    }
    return true;
}

/// Each name that changes becomes a link through the pivot, which still leads to the old files. Turning the
/// pivot then changes all of them at once. A name that one side lacks leads nowhere, and so is absent.
bool FolderUpdate::byLinks() const
{
    const std::vector<std::string> names = changingNames();
    const auto point = [&](const fs::path &link, const fs::path &target) {
        return ::symlink(target.c_str(), (staging / "link").c_str()) == 0 && moveFile(staging / "link", link);
    };

    const fs::path old = staging / staged::old;
    requirePlaced(::mkdir(old.c_str(), 0777) == 0, output);
    const auto keep = [&](const std::string &name) { return keepAs(output / name, old / name); };
    const bool isReady = std::ranges::all_of(names, keep) && point(staging / staged::pivot, staged::old);
    if (!isReady && (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS))
        return false;
    requirePlaced(isReady, output);
    // Other users read through it for a moment.
    ::chmod(staging.c_str(), 0755);
    for (const fs::path &folder : {old, staging, output})
        syncFolder(folder);

    for (const std::string &name : names)
        requirePlaced(point(output / name, staging.filename() / staged::pivot / name), output);
    syncFolder(output);
    requirePlaced(point(staging / staged::pivot, staged::content), output);
    syncFolder(staging);
    return true;
}

/// All old files leave before a new one comes, so the folder never holds a mixture. Settling brings the new
/// ones in, or after a failure here the old ones back.
void FolderUpdate::fileByFile() const
{
    const fs::path aside = staging / staged::displacing;
    requirePlaced(::mkdir(aside.c_str(), 0777) == 0, output);
    for (const std::string &name : changingNames())
        requirePlaced(moveFile(output / name, aside / name) || errno == ENOENT, output);
    syncFolder(output);
    requirePlaced(moveFile(aside, staging / staged::displaced), output);
    syncFolder(staging);
}

} // namespace tensorgraft
