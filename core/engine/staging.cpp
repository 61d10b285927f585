#include "core/engine/staging.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/io/aside.h"
#include "core/io/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <ranges>
#include <sys/file.h>
#include <sys/stat.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view stagingPrefix = ".tensorgraft-staging-";

Descriptor openFolder(const fs::path &path)
{
    return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void syncFolder(const fs::path &path)
{
    ::fsync(openFolder(path / ".").get());
}

std::vector<std::string> namesIn(const fs::path &folder)
{
    std::error_code unreadable;
    std::vector<std::string> names;
    for (const fs::directory_entry &entry : fs::directory_iterator(folder, unreadable))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

void clearAbandoned(const fs::path &parent)
{
    for (const std::string &name : namesIn(parent)) {
        const Descriptor folder = name.starts_with(stagingPrefix) ? openFolder(parent / name) : Descriptor();
        std::error_code ignored;
        if (folder.isOpen() && ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0)
            fs::remove_all(parent / name, ignored);
    }
}

bool canBeExchanged(const fs::path &folder)
{
    const auto inside = FileStamp::of(folder);
    const auto outside = FileStamp::of(folder.parent_path());
    // A bind mount may be of the same device.
    struct statx status{};
    const bool isMountPoint = ::statx(AT_FDCWD, folder.c_str(), 0, 0, &status) == 0 &&
                              (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
    return inside && outside && inside->device == outside->device && !isMountPoint &&
           ::access(folder.parent_path().c_str(), W_OK) == 0 && ::access(folder.c_str(), W_OK) == 0;
}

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

} // namespace

Staging::Staging(std::string output, std::int64_t neededBytes) : m_shownPath(std::move(output))
{
    std::error_code error;
    const bool isFolder = m_shownPath.ends_with('/');
    m_output = isFolder ? fs::weakly_canonical(fs::absolute(m_shownPath, error), error)
                        : fs::absolute(m_shownPath, error);
    m_output = m_output.has_filename() ? m_output : m_output.parent_path();
    const bool exists = isFolder && fs::is_directory(m_output, error);
    const fs::path parent = exists && !canBeExchanged(m_output) ? m_output : m_output.parent_path();

    clearAbandoned(m_output.parent_path());
    if (exists)
        clearAbandoned(m_output);
    if (const fs::space_info space = fs::space(parent, error);
        !error && std::cmp_less(space.available, neededBytes)) {
        throw FileError(m_shownPath,
                        fmt::format("it needs {}, and the disk has {} free", formatBytes(neededBytes),
                                    formatBytes(static_cast<std::int64_t>(space.available))));
    }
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
    m_lock = openFolder(m_folder);
    ::flock(m_lock.get(), LOCK_EX);
    m_content = m_folder / "output";
    if (::mkdir(m_content.c_str(), 0777) == 0)
        return true;
    const int cause = errno;
    ::rmdir(m_folder.c_str());
    errno = cause;
    if (cause != ENOENT)
        throwSystemError(m_shownPath, "write in its folder");
    return false;
}

Staging::~Staging()
{
    std::error_code ignored;
    fs::remove_all(m_folder, ignored);
}

void Staging::discardAtOnce() const
{
    std::vector<Descriptor> files;
    for (const std::string &name : namesIn(m_content)) {
        if (Descriptor file(::open(pathOf(name).c_str(), O_RDONLY | O_CLOEXEC)); file.isOpen())
            files.push_back(std::move(file));
        ::unlink(pathOf(name).c_str());
    }
    closeAside(std::move(files));
}

void Staging::moveIntoPlace(const fs::path &from, const fs::path &to, bool replace) const
{
    int result = ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), replace ? 0 : RENAME_NOREPLACE);
    // Network file systems have no flags for rename.
    if (result != 0 && errno == EINVAL && ::access(to.c_str(), F_OK) != 0)
        result = ::rename(from.c_str(), to.c_str());
    if (result != 0)
        throwSystemError(m_shownPath, "put it in place");
}

void Staging::publishFile(const std::string &name, bool replace) const
{
    // A private file stays private.
    if (struct stat old{}; ::lstat(m_output.c_str(), &old) == 0 && S_ISREG(old.st_mode))
        ::chmod(pathOf(name).c_str(), old.st_mode & 0777);
    moveIntoPlace(pathOf(name), m_output, replace);
    syncFolder(m_output.parent_path());
}

void Staging::publishFolder(bool replace, const std::function<bool(const std::string &)> &isObsolete) const
{
    syncFolder(m_content);
    std::error_code error;
    if (!replace || !fs::is_directory(m_output, error))
        moveIntoPlace(m_content, m_output, false);
    else if (m_folder.parent_path() == m_output || !exchangeFolder(isObsolete))
        updateFolderInPlace(isObsolete);
    syncFolder(m_output.parent_path());
}

/// Links all that stays into the new folder, and swaps the two. The old one is then brought up to date out
/// of sight and swapped back, so that it keeps its owner, its rights and any shell inside it. At any moment
/// the output is whole.
bool Staging::exchangeFolder(const std::function<bool(const std::string &)> &isObsolete) const
{
    const std::vector<std::string> written = namesIn(m_content);
    const auto stays = [&](const std::string &name) {
        return !isObsolete(name) && std::ranges::count(written, name) == 0;
    };
    const auto linkInto = [&](const std::string &name) {
        return linkTree(m_output / name, m_content / name);
    };
    std::error_code error;
    const std::vector<std::string> before = namesIn(m_output);
    fs::permissions(m_content, fs::status(m_output, error).permissions(), error);
    bool isReady = !error && std::ranges::all_of(before | std::views::filter(stays), linkInto);
    syncFolder(m_content);
    if (!isReady || !exchange(m_content, m_output)) {
        for (const std::string &name : namesIn(m_content)) {
            if (stays(name))
                fs::remove_all(m_content / name, error);
        }
        return false;
    }

    for (const std::string &name : before) {
        if (!stays(name))
            isReady = ::unlink((m_content / name).c_str()) == 0 && isReady;
    }
    isReady = isReady && std::ranges::all_of(written, linkInto);
    syncFolder(m_content);
    const bool isBack = isReady && exchange(m_content, m_output);
    // What is about to be deleted hands over whatever appeared meanwhile, and any originals.
    for (const std::string &name : namesIn(m_content)) {
        if (stays(name) && (isBack || !exchange(m_content / name, m_output / name)))
            ::renameat2(AT_FDCWD, (m_content / name).c_str(), AT_FDCWD, (m_output / name).c_str(),
                        RENAME_NOREPLACE);
    }
    return true;
}

/// Old weights go first and the new index comes last, so that an interruption leaves a folder that does
/// not load, never one that loads a mixture.
void Staging::updateFolderInPlace(const std::function<bool(const std::string &)> &isObsolete) const
{
    std::vector<std::string> written = namesIn(m_content);
    std::ranges::stable_partition(written, [&](const std::string &name) { return !isObsolete(name); });
    const bool oneForOne = std::ranges::count_if(written, isObsolete) == 1;
    for (const std::string &name : namesIn(m_output)) {
        if (isObsolete(name) && !(oneForOne && name == written.back()) &&
            ::unlink((m_output / name).c_str()) != 0)
            throwSystemError((m_output / name).string(), "remove it");
    }
    for (const std::string &name : written)
        moveIntoPlace(m_content / name, m_output / name, true);
    syncFolder(m_output);
}

} // namespace tensorgraft
