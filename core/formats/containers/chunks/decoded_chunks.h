#pragma once

#include "core/base/block_cache.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Keeps one tensor's chunks once they are decompressed, since zstd and gzip cannot start in the middle.
/// Those of a tensor over 32 MiB would crowd the block cache, and go to a nameless file in
/// $TMPDIR or /var/tmp. All tensors together keep 1 GiB of those, or the four newest. Thread-safe.
class DecodedChunks {
public:
    using Sink = std::function<void(const std::byte *bytes, std::int64_t length)>;

    /// `name` is what errors call the chunks.
    DecodedChunks(std::string name, DType dtype, const Shape &shape, const Shape &chunkShape);
    DecodedChunks(const DecodedChunks &) = delete;
    DecodedChunks &operator=(const DecodedChunks &) = delete;
    ~DecodedChunks();

    /// `decode` hands the chunk's bytes to the sink, in order. Throws Error unless they fill the chunk.
    ByteSourcePtr get(std::int64_t index, const std::function<void(const Sink &)> &decode) const;

private:
    class Spill;

    void run(const std::function<void(const Sink &)> &decode,
             const std::function<void(std::int64_t offset, const std::byte *, std::int64_t)> &store) const;
    std::shared_ptr<Spill> spill() const;

    std::string m_name;
    std::int64_t m_chunkBytes;
    bool m_spills;
    BlockCache m_cache;
    /// Guarded by the mutex of the list of recent spills.
    mutable std::weak_ptr<Spill> m_spill;
};

} // namespace tensorgraft
