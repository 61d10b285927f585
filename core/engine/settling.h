#pragma once

#include <filesystem>

namespace tensorgraft {

/// Finishes or undoes a FolderUpdate, however far it came, so that the output no longer needs the staging
/// folder. Throws FileError when it still does.
void settle(const std::filesystem::path &staging);

} // namespace tensorgraft
