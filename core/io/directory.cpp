#include "core/io/directory.h"

#include "core/base/error.h"
#include "core/io/descriptor.h"

#include <algorithm>
#include <cstdio>
#include <fcntl.h>

namespace tensorgraft {

namespace fs = std::filesystem;

bool isVacantLink(const fs::path &path)
{
    std::error_code absent;
    return fs::read_symlink(path, absent).string().starts_with(stagingPrefix) && !fs::exists(path, absent);
}

std::vector<std::string> namesIn(const fs::path &folder)
{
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
