#include "core/base/installation.h"

#include "core/base/guest.h"
#include "core/base/library_folder.h"

#include <filesystem>
#include <link.h>

namespace tensorgraft {
namespace {

/// The shared library that holds this code; empty in a program.
std::filesystem::path ownLibrary()
{
    Dl_info place;
    void *object = nullptr;
    dladdr1(reinterpret_cast<void *>(&ownLibrary), &place, &object, RTLD_DL_LINKMAP);
    return object ? static_cast<link_map *>(object)->l_name : "";
}

/// This code lies in PREFIX/bin as part of a program, and in PREFIX/lib as part of libtensorgraft. The Python
/// package is a prefix itself.
std::filesystem::path findPrefix()
{
    const std::filesystem::path library = ownLibrary();
    const std::filesystem::path file =
        library.empty() ? std::filesystem::read_symlink("/proc/self/exe")
                        : std::filesystem::canonical(folderOfLibrary(library.c_str()) / library.filename());
    const std::filesystem::path folder = file.parent_path();
    return std::filesystem::exists(folder / "py.typed") ? folder : folder.parent_path();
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

bool isGuest()
{
    static const bool isInLibrary = !ownLibrary().empty();
    return isInLibrary;
}

std::string_view programVersion()
{
    return TENSORGRAFT_VERSION;
}

} // namespace tensorgraft
