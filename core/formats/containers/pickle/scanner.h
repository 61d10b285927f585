#pragma once

#include "core/formats/containers/little_endian.h"
#include "core/io/byte_source.h"

namespace tensorgraft::pickle {

class EndOfBytes : public Error {
public:
    EndOfBytes() : Error("the pickle ends too early, so the file is cut off or damaged") {}
};

/// Reads a ByteSource in order, through a buffer. Each view lasts until the next call.
class Scanner {
public:
    Scanner(const ByteSource &bytes, std::int64_t offset) : m_bytes(bytes), m_bufferEnd(offset) {}

    std::int64_t position() const { return m_bufferEnd - std::ssize(m_unread); }

    std::string_view take(std::int64_t length)
    {
        if (length > std::ssize(m_unread))
            refill(length);
        const std::string_view taken = m_unread.substr(0, length);
        m_unread.remove_prefix(length);
        return taken;
    }

    template <typename Number>
    Number number()
    {
        return numberAt<Number>(take(sizeof(Number)), 0);
    }

    /// Without its newline. Throws Error when it is longer than `most`.
    std::string_view line(std::int64_t most);
    void skip(std::int64_t length);

private:
    void refill(std::int64_t wanted);

    const ByteSource &m_bytes;
    std::int64_t m_bufferEnd;
    std::string m_buffer;
    std::string_view m_unread;
};

} // namespace tensorgraft::pickle
