#include "core/engine/replacing.h"

#include "core/base/text.h"
#include "core/engine/settling.h"
#include "core/engine/staging.h"
#include "core/io/directory.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path &path)
{
    std::error_code error;
    fs::path real = fs::weakly_canonical(fs::absolute(path), error);
    if (error)
        throw FileError(path.string(), "cannot follow it: " + error.message());
    return real;
}

bool isLone(const FileChanges &changes)
{
    return changes.written.size() == 1 && changes.removed.empty();
}

/// The folder that is updated: that of a lone file, which may lie anywhere, or else the top.
fs::path homeOf(const std::string &top, const FileChanges &changes)
{
    return isLone(changes) ? resolved(fs::path(top) / changes.written.front().path).parent_path()
                           : resolved(top);
}

std::string pathWithin(const fs::path &home, const fs::path &file)
{
    const fs::path within = resolved(file).lexically_relative(home);
    if (*within.begin() == "..")
        throw FileError(file.string(),
                        "it is a link out of its folder, and so cannot be replaced in one step "
                        "with the other files that change");
    return within;
}

/// Those of the user's own; the access list goes with the mode.
void copyAttributes(const fs::path &from, const fs::path &to)
{
    std::string names(XATTR_LIST_MAX, '\0');
    names.resize(std::max<ssize_t>(::listxattr(from.c_str(), names.data(), names.size()), 0));
    std::string value(XATTR_SIZE_MAX, '\0');
    for (const std::string &name : splitText(names, '\0')) {
        if (!name.starts_with("user."))
            continue;
        const ssize_t size = ::getxattr(from.c_str(), name.c_str(), value.data(), value.size());
        if (size < 0 || ::setxattr(to.c_str(), name.c_str(), value.data(), size, 0) != 0)
            throwSystemError(from.string(), "keep its attribute " + name);
    }
}

/// Without links, files can only be replaced one by one, and a crash would leave neither checkpoint whole.
void requireLinks(const Staging &staging, const fs::path &home)
{
    const fs::path lock = staging.folder() / staged::lock;
    if (::linkat(AT_FDCWD, lock.c_str(), AT_FDCWD, (staging.folder() / "hard").c_str(), 0) == 0 &&
        ::symlink(lock.c_str(), (staging.folder() / "soft").c_str()) == 0)
        return;
    if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
        throwSystemError(home.string(), "write in it");
    throw FileError(home.string(),
                    "its file system has no links, and so cannot replace several files in one step");
}

} // namespace

void requireReplaceableAtOnce(const std::string &top, const FileChanges &changes)
{
    const fs::path home = homeOf(top, changes);
    for (const PendingFile &file : changes.written)
        pathWithin(home, fs::path(top) / file.path);
}

void replaceFiles(const std::string &top, const FileChanges &changes, const Context &context,
                  const std::function<void()> &beforePublishing)
{
    const fs::path home = homeOf(top, changes);
    std::int64_t bytes = 0;
    for (const PendingFile &file : changes.written)
        bytes = std::min(bytes + file.bytes, INT64_MAX / 2);
    auto staging = std::make_unique<Staging>(home / "", bytes, Staging::Place::Inside);
    if (!isLone(changes))
        requireLinks(*staging, home);
    const auto staged = [&](const std::string &path) {
        std::error_code error;
        fs::create_directories(fs::path(staging->pathOf(path)).parent_path(), error);
        if (error)
            throw FileError((home / path).string(), "cannot create its folder: " + error.message());
        return staging->pathOf(path);
    };
    FileWriter writer(context, bytes);
    try {
        for (const PendingFile &file : changes.written) {
            const std::string path = pathWithin(home, fs::path(top) / file.path);
            writer.write(file, staged(path), home / path);
            copyAttributes(home / path, staging->pathOf(path));
        }
        // Only in a folder that is staged do obsolete files go.
        for (const std::string &path : changes.removed)
            staged(path);
        beforePublishing();
        context.throwIfStopped();
    } catch (const Cancelled &) {
        discardAtOnce(staging->pathOf(""));
        throw;
    }
    const std::string witness = pathWithin(home, fs::path(top) / changes.written.front().path);
    const fs::path hidden = staging->folder();
    std::string trouble = hidden.string() + " could not be removed, and the next run there does so";
    try {
        staging->publishFolder(
            true, [&](const std::string &path) { return std::ranges::count(changes.removed, path) > 0; });
    } catch (const Error &error) {
        if (!hasTurned(hidden, witness))
            throw;
        trouble = error.what();
    }
    // This tries once more.
    staging.reset();
    if (std::error_code unknown; fs::exists(hidden, unknown))
        context.warn("untidy", trouble);
    writer.finish();
}

bool clearReplacement(const std::string &top, const std::vector<std::string> &paths)
{
    const auto clear = [](const fs::path &folder) {
        std::error_code absent;
        if (!fs::is_directory(folder, absent) || ::access(folder.c_str(), R_OK) != 0)
            return true;
        clearAbandoned(folder);
        return std::ranges::none_of(namesIn(folder),
                                    [](const std::string &name) { return name.starts_with(stagingPrefix); });
    };
    // The top comes first, since until then the paths may be links into what is cleared.
    const bool isTopClear = clear(top);
    return (paths.size() != 1 || clear(resolved(fs::path(top) / paths.front()).parent_path())) && isTopClear;
}

} // namespace tensorgraft
