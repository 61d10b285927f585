#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// For a path that the user chose, which may be a link to anywhere. Throws FileError.
Input inputAt(const std::string &path, const Context &context);
Input inputOf(ByteSourcePtr bytes, FolderPtr folder, const Context &context);

/// Null when no format recognises it.
const Format *detectFormat(const Input &input);

/// Reads it in whatever format it is. Throws FileError, which names the accident where there was one.
Contents readInput(const Input &input);

} // namespace tensorgraft
