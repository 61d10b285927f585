#pragma once

#include "core/formats/containers/chunks/decoded_chunks.h"

namespace tensorgraft::orbax {

enum class Compression {
    None,
    Zstd,
    /// With the header of gzip or of zlib.
    Deflate,
};

/// Hands the bytes to `sink` piece by piece. Throws Error for a stream that is damaged or cut off.
void decompress(const ByteSource &bytes, Compression compression, const DecodedChunks::Sink &sink,
                const Context &context);

std::uint32_t crc32c(const ByteSource &bytes, const Context &context = {});
/// All but the last four bytes, which must be their CRC-32C.
ByteSourcePtr withoutChecksum(const ByteSourcePtr &bytes, const Context &context);

} // namespace tensorgraft::orbax
