#pragma once

#include "core/base/buffer.h"

#include <functional>

namespace tensorgraft {

/// Keeps what is dear to make and is read in pieces: a decompressed chunk, a resized table.
/// All instances share one budget of 64 MiB; the least recently used blocks go first, but the newest
/// stays whatever its size. Thread-safe.
class BlockCache {
public:
    BlockCache() = default;
    BlockCache(const BlockCache &) = delete;
    BlockCache &operator=(const BlockCache &) = delete;
    ~BlockCache();

    /// The block with this index. While one thread makes it, others that want it wait.
    std::shared_ptr<const Buffer> get(std::int64_t index, const std::function<Buffer()> &make) const;
};

} // namespace tensorgraft
