#include "core/io/directory.h"

#include "core/io/descriptor.h"

#include <algorithm>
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
    std::error_code unreadable;
    std::vector<std::string> names;
    for (const fs::directory_entry &entry : fs::directory_iterator(folder, unreadable))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

void syncFolder(const fs::path &folder)
{
    ::fsync(Descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

} // namespace tensorgraft
