#include "core/io/directory.h"

#include "core/base/error.h"
#include "core/io/descriptor.h"
#include "core/storage/snapshot.h"

#include <algorithm>
#include <cstdio>
#include <fcntl.h>

namespace tensorgraft {

namespace fs = std::filesystem;

std::string withoutStepsUp(std::string target)
{
    while (target.starts_with("../"))
        target.erase(0, 3);
    return target;
}

bool isVacantLink(const fs::path &path)
{
    std::error_code absent;
    return withoutStepsUp(fs::read_symlink(path, absent)).starts_with(stagingPrefix) &&
           !fs::exists(path, absent);
}

std::vector<std::string> namesIn(const fs::path &folder)
{
    if (isHubPath(folder.native())) {
        const HubPlace place = findOnHub(folder.native());
        if (!place.folder)
            throw FileError(folder.string(), "there is no such folder at commit " + place.snapshot->commit());
        return {place.folder->begin(), place.folder->end()};
    }
    std::error_code error;
    std::vector<std::string> names;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::end(entry);
         entry.increment(error))
        names.push_back(entry->path().filename());
    if (error)
        throw FileError(folder.string(), "cannot list it: " + error.message());
    std::ranges::sort(names);
    return names;
}

FileTree treeUnder(const fs::path &folder)
{
    FileTree tree{{""}};
    for (std::size_t at = 0; at < tree.folders.size(); ++at) {
        const std::string prefix = tree.folders[at];
        for (const std::string &name : namesIn(folder / prefix)) {
            if (isRealFolder(folder / prefix / name))
                tree.folders.push_back(prefix + name + '/');
            else
                tree.files.push_back(prefix + name);
        }
    }
    std::ranges::sort(tree.files);
    return tree;
}

bool isRealFolder(const fs::path &path)
{
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path.has_filename() ? path : path.parent_path(), error);
    if (!fs::status_known(status))
        throw FileError(path.string(), "cannot read it: " + error.message());
    return fs::is_directory(status);
}

void syncFolder(const fs::path &folder)
{
    ::fsync(Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

bool moveFile(const fs::path &from, const fs::path &to)
{
    return ::renameat(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str()) == 0;
}

void requirePlaced(bool isDone, const fs::path &path)
{
    if (!isDone)
        throwSystemError(path.string(), "put it in place");
}

} // namespace tensorgraft
