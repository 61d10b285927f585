#pragma once

#include "core/io/byte_source.h"
#include "core/storage/hub_name.h"

#include <vector>

// An input's path may be one on the Hub. File, FileStamp, Folder, namesIn() and these functions take both
// kinds; std::filesystem does not, except to join and split them.
namespace tensorgraft {

/// Follows links.
bool isFolderAt(const std::string &path);
bool isFileAt(const std::string &path);
/// Also by a link that leads nowhere.
bool isNameTaken(const std::string &path);
/// The same text for every path that leads there; empty when nothing is there.
std::string realPathOf(const std::string &path);

/// False for what lies plainly in a file on disk, as the cache's copies do.
bool needsNetwork(const ByteSource &bytes);
/// Its file then has no descriptor.
bool needsNetwork(const FileRange &range);

/// For an output. Throws FileError when it is on the Hub.
void requireWritablePlace(const std::string &path);

/// For a folder on the Hub, where the time goes into waiting: runs `read` for many names at once and ignores
/// its Errors, so that what it reads is at hand afterwards. Does nothing for a folder on disk.
void readAhead(const std::string &folder, const std::vector<std::string> &names, const Context &context,
               const std::function<void(const std::string &name, const Context &quiet)> &read);

/// Likewise for a file: says that short reads at `offsetOf(0)` to `offsetOf(count - 1)` are likely to follow.
void readAhead(const ByteSource &file, std::size_t count,
               const std::function<std::int64_t(std::size_t)> &offsetOf);

} // namespace tensorgraft
