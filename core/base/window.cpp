#include "core/base/window.h"

#include "core/base/installation.h"
#include "core/base/text.h"

#include <cstdlib>
#include <filesystem>
#include <unistd.h>

namespace tensorgraft {

std::string findWindow()
{
    namespace fs = std::filesystem;
    constexpr std::string_view name = "tensorgraft-gui";
    const char *path = std::getenv("PATH");
    std::vector<std::string> folders = splitText(path ? path : "/usr/bin", ':');
    if (const char *home = std::getenv("HOME"))
        folders.push_back(std::string(home) + "/.local/bin");

    std::vector<fs::path> places = {programPath(name)};
    for (const fs::path folder : folders) {
        // A tarball may be on the PATH by a link to its command alone.
        std::error_code absent;
        places.push_back(folder / name);
        places.push_back(fs::canonical(folder / "tensorgraft", absent).replace_filename(name));
    }
    for (const fs::path &place : places) {
        if (place.is_absolute() && ::access(place.c_str(), X_OK) == 0)
            return place;
    }
    return {};
}

} // namespace tensorgraft
