#include "core/io/page_cache.h"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <vector>

namespace tensorgraft {
namespace {

constexpr std::int64_t chunkBytes = 8 << 20;
/// A header or a sample says nothing of what is done with.
constexpr std::int64_t fewestBytes = 32 << 10;

PageCache::Memory machineMemory()
{
    struct sysinfo info{};
    ::sysinfo(&info);
    return {static_cast<std::int64_t>(info.totalram * info.mem_unit),
            static_cast<std::int64_t>(info.freeram * info.mem_unit)};
}

} // namespace

PageCache &PageCache::instance()
{
    // Never destroyed, since files may be closed later still.
    static auto *const cache = new PageCache(machineMemory);
    return *cache;
}

void PageCache::opened(std::int64_t size)
{
    const std::scoped_lock lock(m_mutex);
    m_openBytes += size;
}

void PageCache::closed(int descriptor, std::int64_t size)
{
    const std::scoped_lock lock(m_mutex);
    m_openBytes -= size;
    for (auto at = m_places.lower_bound({descriptor, 0});
         at != m_places.end() && at->first.first == descriptor; at = m_places.erase(at))
        m_read.erase(at->second);
}

void PageCache::wasRead(int descriptor, std::int64_t offset, std::int64_t length)
{
    if (length < fewestBytes)
        return;
    std::vector<Chunk> spent;
    {
        const std::scoped_lock lock(m_mutex);
        if (m_openBytes < m_total / 4 * 3)
            return;
        for (std::int64_t number = offset / chunkBytes; number * chunkBytes < offset + length; ++number) {
            const auto [place, isNew] = m_places.try_emplace({descriptor, number});
            if (!isNew) {
                m_read.splice(m_read.end(), m_read, place->second);
                continue;
            }
            place->second = m_read.insert(m_read.end(), place->first);
            // The latest stay, since some ops read a tensor several times. Two for one regain the reserve.
            const std::int64_t reserve = m_total / 16;
            for (int i = 0; i < 2 && std::ssize(m_read) * chunkBytes > reserve && m_memory().free < reserve;
                 ++i) {
                spent.push_back(m_read.front());
                m_places.erase(m_read.front());
                m_read.pop_front();
            }
        }
    }
    // Only advice, so it does no harm if another thread has just closed the file.
    for (const auto &[file, number] : spent)
        ::posix_fadvise(file, number * chunkBytes, chunkBytes, POSIX_FADV_DONTNEED);
}

} // namespace tensorgraft
