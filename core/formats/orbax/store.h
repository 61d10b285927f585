#pragma once

#include "core/base/value.h"
#include "core/io/folder.h"

namespace tensorgraft::orbax {

/// Bytes by path: the files of a folder, or the entries of a database. Gives null for a path that is
/// absent. Thread-safe.
using Store = std::function<ByteSourcePtr(const std::string &path)>;

/// `prefix` is empty, or a subfolder with its slash.
Store folderStore(FolderPtr folder, std::string prefix);

/// Throws Error, naming `path`, for text that is too long or is not JSON.
Value readJson(const ByteSource &bytes, std::string_view path);

} // namespace tensorgraft::orbax
