#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>

namespace tensorgraft {

/// When the inputs exceed the page cache, the kernel evicts the oldest pages, which a scan needs next: every
/// byte then comes from the disk, even if most were cached. So give up those that were already read instead.
class PageCache {
public:
    struct Memory {
        std::int64_t total = 0;
        std::int64_t free = 0;
    };

    /// The machine's.
    static PageCache &instance();
    explicit PageCache(Memory (*memory)()) : m_memory(memory), m_total(memory().total) {}

    void opened(std::int64_t size);
    void closed(int descriptor, std::int64_t size);
    void wasRead(int descriptor, std::int64_t offset, std::int64_t length);

private:
    /// A descriptor, and the number of a chunk in its file.
    using Chunk = std::pair<int, std::int64_t>;

    Memory (*m_memory)();
    std::int64_t m_total;
    std::mutex m_mutex;
    std::int64_t m_openBytes = 0;
    /// The least recently read first.
    std::list<Chunk> m_read;
    std::map<Chunk, std::list<Chunk>::iterator> m_places;
};

} // namespace tensorgraft
