#pragma once

#include <filesystem>

namespace tensorgraft {

/// Finishes or undoes a FolderUpdate, however far it came, so that the output no longer needs the staging
/// folder. Throws FileError when it still does.
void settle(const std::filesystem::path &staging);

/// Whether an update from inside the output has passed the step that makes it the new one, however that step
/// was reported. `file` is one of those that were staged.
bool hasTurned(const std::filesystem::path &staging, const std::filesystem::path &file);

} // namespace tensorgraft
