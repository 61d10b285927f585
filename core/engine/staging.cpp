#include "core/engine/staging.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/engine/folder_update.h"
#include "core/engine/settling.h"
#include "core/io/access.h"
#include "core/io/aside.h"
#include "core/io/directory.h"
#include "core/io/file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <map>
#include <sys/file.h>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

Descriptor openLock(const fs::path &folder, int flags = 0)
{
    return Descriptor(::open((folder / staged::lock).c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC | flags, 0600));
}

/// What cannot be settled or deleted stays for the next run.
void dispose(const fs::path &folder, Descriptor lock)
{
    try {
        settle(folder);
        // The marks go first: what they speak of must not be found half deleted.
        for (const std::string_view mark : {staged::swapped, staged::pivot, staged::displaced})
            fs::remove_all(folder / mark);
        for (const std::string &name : namesIn(folder)) {
            if (name != staged::lock)
                fs::remove_all(folder / name);
        }
    } catch (const std::runtime_error &) {
        return;
    }
    ::unlink((folder / staged::lock).c_str());
    // NFS keeps a name for a file that is open.
    lock = Descriptor();
    ::rmdir(folder.c_str());
}

} // namespace

fs::path placeOf(const std::string &output)
{
    std::error_code error;
    const fs::path place = output.ends_with('/') ? fs::weakly_canonical(fs::absolute(output, error), error)
                                                 : fs::absolute(output, error);
    return place.has_filename() ? place : place.parent_path();
}

std::int64_t freeBytesIn(const fs::path &folder)
{
    std::error_code unknown;
    return static_cast<std::int64_t>(
        std::min<std::uintmax_t>(fs::space(folder, unknown).available, INT64_MAX));
}

void requireFreeSpace(const std::string &output, std::int64_t neededBytes, std::int64_t freeBytes)
{
    if (freeBytes < neededBytes)
        throw FileError(output, fmt::format("it needs {}, and the disk has {} free", formatBytes(neededBytes),
                                            formatBytes(freeBytes)));
}

void clearAbandoned(const fs::path &parent)
{
    // One may be allowed to write in a folder, and not to list it.
    if (::access(parent.c_str(), R_OK) != 0)
        return;
    for (const std::string &name : namesIn(parent)) {
        std::error_code gone;
        if (!name.starts_with(stagingPrefix) || !fs::is_directory(fs::symlink_status(parent / name, gone)))
            continue;
        Descriptor lock = openLock(parent / name);
        if (!lock.isOpen())
            ::rmdir((parent / name).c_str());
        else if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0)
            dispose(parent / name, std::move(lock));
    }
}

void discardAtOnce(const fs::path &folder)
{
    std::vector<Descriptor> files;
    for (const std::string &name : treeUnder(folder).files) {
        if (Descriptor file(::open((folder / name).c_str(), O_RDONLY | O_CLOEXEC)); file.isOpen())
            files.push_back(std::move(file));
        ::unlink((folder / name).c_str());
    }
    closeAside(std::move(files));
}

bool isEmptyFolder(const fs::path &folder)
{
    return std::ranges::all_of(namesIn(folder), [&](const std::string &name) {
        std::error_code absent;
        // After a kill, such a folder may hold the only copy of the old files.
        return name.starts_with(stagingPrefix) && !fs::exists(folder / name / staged::displacing, absent) &&
               !fs::exists(folder / name / staged::displaced, absent);
    });
}

Staging::Staging(std::string output, std::int64_t neededBytes, Place place)
    : m_shownPath(std::move(output)), m_output(placeOf(m_shownPath))
{
    std::error_code error;
    const bool exists = m_shownPath.ends_with('/') && fs::is_directory(m_output, error);
    const fs::path parent =
        exists && (place == Place::Inside || !canBeExchanged(m_output)) ? m_output : m_output.parent_path();

    clearAbandoned(m_output.parent_path());
    if (exists)
        clearAbandoned(m_output);
    requireFreeSpace(m_shownPath, neededBytes, freeBytesIn(parent));
    while (!createIn(parent)) {
    }
}

/// False when another run took the new folder, not yet locked, for an abandoned one.
bool Staging::createIn(const fs::path &parent)
{
    std::string name = parent / (std::string(stagingPrefix) + "XXXXXX");
    if (!::mkdtemp(name.data()))
        throwSystemError(m_shownPath, "write in its folder");
    m_folder = name;
    m_lock = openLock(m_folder, O_CREAT);
    if (struct stat lock{}; m_lock.isOpen()) {
        ::flock(m_lock.get(), LOCK_EX);
        if (::fstat(m_lock.get(), &lock) == 0 && lock.st_nlink == 0)
            return false;
        if (::mkdir(content().c_str(), 0777) == 0)
            return true;
    }
    const int cause = errno;
    dispose(m_folder, std::move(m_lock));
    errno = cause;
    if (cause != ENOENT)
        throwSystemError(m_shownPath, "write in its folder");
    return false;
}

Staging::~Staging()
{
    dispose(m_folder, std::move(m_lock));
}

void Staging::moveIntoPlace(const fs::path &from, const fs::path &to, bool replace) const
{
    int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), replace ? 0 : RENAME_NOREPLACE);
    // Network file systems have no flags for rename.
    if (result != 0 && errno == EINVAL && ::access(to.c_str(), F_OK) != 0)
        result = ::rename(from.c_str(), to.c_str());
    requirePlaced(result == 0, m_shownPath);
}

void Staging::publishFile(const std::string &name, bool replace) const
{
    inheritAccess(pathOf(name), m_output);
    moveIntoPlace(pathOf(name), m_output, replace);
    syncFolder(m_output.parent_path());
}

void Staging::publishFolder(bool replace, const std::function<bool(const std::string &)> &isObsolete)
{
    FolderUpdate update{m_output, m_folder, treeUnder(content()), isObsolete};
    update.syncFolders(content());
    std::error_code absent;
    if (fs::is_directory(m_output, absent) && (replace || isEmptyFolder(m_output)))
        updateFolder(update);
    else
        moveIntoPlace(content(), m_output, false);
    syncFolder(m_output.parent_path());
}

void Staging::updateFolder(FolderUpdate &update)
{
    // Weights stay as private as they were, also in another number of shards.
    std::map<fs::path, fs::path> oldWeights;
    for (const std::string &path : update.pathsIn(m_output)) {
        if (update.isObsolete(path))
            oldWeights.emplace(fs::path(path).parent_path(), path);
    }
    for (const std::string &path : update.written.files) {
        const auto old = oldWeights.find(fs::path(path).parent_path());
        const bool isRenumbered =
            update.isObsolete(path) && old != oldWeights.end() && !FileStamp::of(m_output / path);
        inheritAccess(content() / path, m_output / (isRenumbered ? old->second : fs::path(path)));
    }

    if (update.byRenaming() || (m_folder.parent_path() != m_output && update.byExchange()))
        return;
    update.staging = m_output / m_folder.filename();
    moveIntoPlace(m_folder, update.staging, true);
    m_folder = update.staging;
    if (!update.byLinks())
        update.fileByFile();
    try {
        settle(m_folder);
    } catch (const FileError &error) {
        throw Error(fmt::format("{}; new files may still lie in {}, and the next run there moves them out",
                                error.what(), m_folder.string()));
    }
}

} // namespace tensorgraft
