#pragma once

#include "core/io/byte_source.h"

// Whole files that are compressed with zlib, gzip, bzip2, xz, LZMA or LZ4.
namespace tensorgraft {

/// Up to 4 KiB of what it holds. Empty when it is no such file, or its start is damaged.
std::string decompressedHead(const ByteSource &file, std::string_view head);

/// All that it holds, in memory when that is little and otherwise in a nameless temporary file. Throws Error.
ByteSourcePtr decompressedFile(const ByteSource &file, std::string_view head, const Context &context);

} // namespace tensorgraft
