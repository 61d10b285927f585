#pragma once

#include "core/io/byte_source.h"

#include <unordered_set>

namespace tensorgraft {

/// The start of a file as one range of memory, for a library that takes nothing else. Only what is asked for
/// is read, and the rest is zeros that take no memory. Unlike a mapping, it serves the Hub too, and survives
/// the file's truncation. For one thread.
class PagedCopy {
public:
    PagedCopy(ByteSourcePtr file, std::int64_t size, Context context);
    PagedCopy(const PagedCopy &) = delete;
    PagedCopy &operator=(const PagedCopy &) = delete;
    ~PagedCopy();

    const ByteSourcePtr &file() const { return m_file; }
    const std::uint8_t *data() const { return m_data; }
    std::int64_t size() const { return m_size; }

    /// Reads as much of the range as lies inside.
    void load(std::int64_t offset, std::int64_t length);
    /// Forgets all that was loaded, if that has come to more than 32 MiB.
    void trim();

private:
    ByteSourcePtr m_file;
    std::int64_t m_size;
    Context m_context;
    std::uint8_t *m_data;
    std::unordered_set<std::int64_t> m_pages;
};

} // namespace tensorgraft
