#pragma once

#include <filesystem>

namespace tensorgraft {

/// Gives a new file the mode, owner and access list of the regular file that it replaces, if there is one.
/// Only root can give a file away; where even the group cannot be kept, the new group gets what others have.
void inheritAccess(const std::filesystem::path &file, const std::filesystem::path &replaced);

/// Does nothing where the file system has no modes, as FAT. Throws FileError.
void setMode(const std::filesystem::path &file, unsigned mode);

} // namespace tensorgraft
