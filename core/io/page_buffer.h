#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tensorgraft {

/// What a write that bypasses the page cache must be aligned to, in the file and in memory.
constexpr std::int64_t pageBytes = 4096;

/// Reusable memory for a range of a file, aligned as that range is, with room to fill up its end pages.
class PageBuffer {
public:
    /// Valid until the next call. The bytes are not zeroed.
    std::span<std::byte> hold(std::int64_t fileOffset, std::int64_t length);

private:
    struct Unmap {
        std::size_t size;
        void operator()(std::byte *memory) const;
    };

    std::unique_ptr<std::byte, Unmap> m_memory{nullptr, {0}};
};

} // namespace tensorgraft
