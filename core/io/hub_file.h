#pragma once

#include "core/io/file.h"

// File and FileStamp, for a path on the Hub.
namespace tensorgraft {

/// Its inode stands for the commit and the path.
std::optional<FileStamp> stampOnHub(const std::string &path);

/// It has the descriptor of the cache's copy, or else none. It keeps its commit pinned.
FilePtr openOnHub(const std::string &path);

/// For such a file without a descriptor.
void readOnHub(const File &file, std::int64_t offset, std::int64_t length, std::byte *out,
               const Context &context);

} // namespace tensorgraft
