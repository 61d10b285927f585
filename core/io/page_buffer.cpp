#include "core/io/page_buffer.h"

#include <sys/mman.h>

namespace tensorgraft {

std::span<std::byte> PageBuffer::hold(std::int64_t fileOffset, std::int64_t length)
{
    constexpr std::size_t hugePageBytes = 2 << 20;
    const std::size_t needed = length + 2 * pageBytes;
    if (needed > m_memory.get_deleter().size) {
        m_memory = {nullptr, {0}};
        const std::size_t size = (needed / hugePageBytes + 1) * hugePageBytes;
        void *memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            throw std::bad_alloc();
        // Huge pages make fewer, larger requests to the disk, and spare a transposition most TLB misses.
        ::madvise(memory, size, MADV_HUGEPAGE);
        m_memory = {static_cast<std::byte *>(memory), {size}};
    }
    return {m_memory.get() + fileOffset % pageBytes, static_cast<std::size_t>(length)};
}

void PageBuffer::Unmap::operator()(std::byte *memory) const
{
    ::munmap(memory, size);
}

} // namespace tensorgraft
