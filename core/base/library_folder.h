#pragma once

#include <array>
#include <climits>
#include <dlfcn.h>
#include <string>

namespace tensorgraft {

/// Where the loader found a shared library that is already loaded; empty when it is not. Inline, because
/// the LibTorch module links nothing of the core.
inline std::string folderOfLibrary(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return {};
    std::array<char, PATH_MAX> folder = {};
    dlinfo(library, RTLD_DI_ORIGIN, folder.data());
    dlclose(library);
    return folder.data();
}

} // namespace tensorgraft
