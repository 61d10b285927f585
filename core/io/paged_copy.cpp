#include "core/io/paged_copy.h"

#include "core/io/page_buffer.h"

#include <sys/mman.h>

namespace tensorgraft {
namespace {

constexpr std::int64_t mostKeptBytes = 32 << 20;

std::uint8_t *reserve(std::int64_t size)
{
    void *memory =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        throw std::bad_alloc();
    // One byte would commit a whole huge page.
    ::madvise(memory, size, MADV_NOHUGEPAGE);
    return static_cast<std::uint8_t *>(memory);
}

} // namespace

PagedCopy::PagedCopy(ByteSourcePtr file, std::int64_t size, Context context)
    : m_file(std::move(file)), m_size(size), m_context(std::move(context)), m_data(reserve(size))
{
}

PagedCopy::~PagedCopy()
{
    ::munmap(m_data, m_size);
}

void PagedCopy::load(std::int64_t offset, std::int64_t length)
{
    const std::int64_t end = std::min(offset + length, m_size);
    for (std::int64_t page = offset / pageBytes * pageBytes; page < end; page += pageBytes) {
        if (m_pages.contains(page))
            continue;
        m_context.throwIfStopped();
        m_file->read(page, std::min(pageBytes, m_size - page), reinterpret_cast<std::byte *>(m_data + page),
                     m_context);
        m_pages.insert(page);
    }
}

void PagedCopy::trim()
{
    if (std::ssize(m_pages) * pageBytes <= mostKeptBytes)
        return;
    ::madvise(m_data, m_size, MADV_DONTNEED);
    m_pages.clear();
}

} // namespace tensorgraft
