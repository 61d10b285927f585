#include "core/formats/containers/pickle/scanner.h"

#include <algorithm>

namespace tensorgraft::pickle {

std::string_view Scanner::line(std::int64_t most)
{
    for (;;) {
        const std::size_t end = m_unread.find('\n');
        if (std::ssize(m_unread.substr(0, end)) > most)
            throw Error("a line is too long");
        if (end != std::string_view::npos)
            return take(static_cast<std::int64_t>(end) + 1).substr(0, end);
        refill(std::ssize(m_unread) + 1);
    }
}

void Scanner::skip(std::int64_t length)
{
    if (!fitsWithin(position(), length, m_bytes.size()))
        throw EndOfBytes();
    if (length <= std::ssize(m_unread)) {
        m_unread.remove_prefix(length);
        return;
    }
    m_bufferEnd = position() + length;
    m_unread = {};
    m_buffer.clear();
}

void Scanner::refill(std::int64_t wanted)
{
    const std::int64_t start = position();
    if (!fitsWithin(start, wanted, m_bytes.size()))
        throw EndOfBytes();
    // Starts small, for tiny pickles and for the gaps between arrays, and grows while it is used.
    const std::int64_t ahead = std::clamp<std::int64_t>(2 * std::ssize(m_buffer), 2048, 256 << 10);
    m_buffer = m_bytes.readText(start, std::min(std::max(2 * wanted, ahead), m_bytes.size() - start));
    m_unread = m_buffer;
    m_bufferEnd = start + std::ssize(m_buffer);
}

} // namespace tensorgraft::pickle
