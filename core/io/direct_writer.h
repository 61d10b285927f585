#pragma once

#include "core/io/descriptor.h"
#include "core/io/page_buffer.h"

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace tensorgraft {

/// Sends ranges of a file straight to the disk. That saves a copy, and leaves the page cache to the source.
/// Only whole pages can go that way, so of two ranges that meet inside a page, the later one writes it.
/// Thread-safe.
class DirectWriter {
public:
    /// An ordinary write to the same file, for what cannot go directly.
    using CachedWrite = std::function<void(std::int64_t offset, std::span<const std::byte> bytes)>;

    /// Reserves the file up to `size`. Null where the file system has no such writes, or they gain nothing.
    static std::unique_ptr<DirectWriter> open(const std::string &path, std::int64_t size, CachedWrite cached);
    DirectWriter(Descriptor descriptor, CachedWrite cached);

    /// `bytes` come from a PageBuffer that holds them for `offset`. Ranges do not overlap.
    void write(std::int64_t offset, std::span<std::byte> bytes, const std::function<void()> &betweenPieces);
    /// Writes the ends that no other range has met.
    void finish();

private:
    struct LooseEnd {
        std::int64_t offset;
        std::vector<std::byte> bytes;
    };

    std::vector<std::byte> meetAt(std::int64_t seam, std::int64_t offset, std::span<const std::byte> end);

    Descriptor m_descriptor;
    CachedWrite m_cached;
    std::mutex m_mutex;
    /// By the offset at which the other range would start or end.
    std::map<std::int64_t, LooseEnd> m_looseEnds;
};

} // namespace tensorgraft
