#include "core/engine/staging.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/io/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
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
        // A folder gets its content only after its lock, so an empty one may be another run's, just made.
        if (folder.isOpen() && !namesIn(parent / name).empty() &&
            ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0)
            fs::remove_all(parent / name, ignored);
    }
}

/// Exchanging two folders needs their parent, and would leave a shell that is inside in a deleted folder.
bool canBeExchanged(const fs::path &folder)
{
    std::error_code error;
    const fs::path fromFolder = fs::current_path(error).lexically_relative(folder);
    const auto inside = FileStamp::of(folder);
    const auto outside = FileStamp::of(folder.parent_path());
    return inside && outside && inside->device == outside->device &&
           ::access(folder.parent_path().c_str(), W_OK) == 0 && ::access(folder.c_str(), W_OK) == 0 &&
           !fromFolder.empty() && *fromFolder.begin() == "..";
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

    clearAbandoned(parent);
    if (const fs::space_info space = fs::space(parent, error);
        !error && std::cmp_less(space.available, neededBytes)) {
        throw FileError(m_shownPath,
                        fmt::format("it needs {}, and the disk has {} free", formatBytes(neededBytes),
                                    formatBytes(static_cast<std::int64_t>(space.available))));
    }
    std::string name = parent / (std::string(stagingPrefix) + "XXXXXX");
    if (!::mkdtemp(name.data()))
        throwSystemError(m_shownPath, "write in its folder");
    m_folder = name;
    m_lock = openFolder(m_folder);
    ::flock(m_lock.get(), LOCK_EX);
    m_content = m_folder / "output";
    if (::mkdir(m_content.c_str(), 0777) != 0) {
        const int cause = errno;
        fs::remove(m_folder, error);
        errno = cause;
        throwSystemError(m_shownPath, "write in its folder");
    }
}

Staging::~Staging()
{
    std::error_code ignored;
    fs::remove_all(m_folder, ignored);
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

/// Links all that stays into the new folder, and swaps the two. At any moment one of them is whole.
bool Staging::exchangeFolder(const std::function<bool(const std::string &)> &isObsolete) const
{
    const std::vector<std::string> written = namesIn(m_content);
    const auto stays = [&](const std::string &name) {
        return !isObsolete(name) && std::ranges::count(written, name) == 0;
    };
    std::error_code error;
    for (const std::string &name : namesIn(m_output)) {
        // A subfolder cannot be linked, so a tree of links stands in for it.
        if (stays(name) &&
            ::linkat(AT_FDCWD, (m_output / name).c_str(), AT_FDCWD, (m_content / name).c_str(), 0) != 0) {
            if (!fs::is_directory(fs::symlink_status(m_output / name, error)))
                error = std::make_error_code(std::errc::operation_not_permitted);
            else
                fs::copy(m_output / name, m_content / name,
                         fs::copy_options::recursive | fs::copy_options::create_hard_links |
                             fs::copy_options::copy_symlinks,
                         error);
        }
        if (error)
            break;
    }
    if (!error)
        fs::permissions(m_content, fs::status(m_output).permissions(), error);
    if (error || ::renameat2(AT_FDCWD, m_content.c_str(), AT_FDCWD, m_output.c_str(), RENAME_EXCHANGE) != 0) {
        for (const std::string &name : namesIn(m_content)) {
            if (stays(name))
                fs::remove_all(m_content / name, error);
        }
        return false;
    }
    // The originals replace their stand-ins, along with whatever appeared in the meantime.
    for (const std::string &name : namesIn(m_content)) {
        if (stays(name) && ::renameat2(AT_FDCWD, (m_content / name).c_str(), AT_FDCWD,
                                       (m_output / name).c_str(), RENAME_EXCHANGE) != 0)
            ::rename((m_content / name).c_str(), (m_output / name).c_str());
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
