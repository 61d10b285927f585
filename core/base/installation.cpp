#include "core/base/installation.h"

#include "core/base/library_folder.h"

#include <filesystem>
#include <link.h>

namespace tensorgraft {
namespace {

/// This code lies in PREFIX/bin as part of a program, and in PREFIX/lib as part of libtensorgraft.
std::filesystem::path findPrefix()
{
    Dl_info place;
    void *object = nullptr;
    dladdr1(reinterpret_cast<void *>(&findPrefix), &place, &object, RTLD_DL_LINKMAP);
    const std::filesystem::path library = object ? static_cast<link_map *>(object)->l_name : "";
    const std::filesystem::path file =
        library.empty() ? std::filesystem::read_symlink("/proc/self/exe")
                        : std::filesystem::canonical(folderOfLibrary(library.c_str()) / library.filename());
    return file.parent_path().parent_path();
}

const std::filesystem::path &prefix()
{
    static const std::filesystem::path folder = findPrefix();
    return folder;
}

} // namespace

std::string resourcePath(std::string_view name)
{
    return prefix() / "share/tensorgraft" / name;
}

std::string programPath(std::string_view name)
{
    return prefix() / "bin" / name;
}

std::string modulePath(std::string_view name)
{
    return prefix() / "lib/tensorgraft" / name;
}

std::string_view programVersion()
{
    return TENSORGRAFT_VERSION;
}

} // namespace tensorgraft
