#pragma once

#include "core/tensor/stored.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tensorgraft {

/// Reads the small fields of a header one after another, through a buffer, and steps over bulk data
/// without reading it. Going past the end throws FileError.
class FieldReader {
public:
    explicit FieldReader(ByteSourcePtr bytes, ByteOrder order = ByteOrder::Little, Context context = {});

    const ByteSourcePtr &source() const { return m_bytes; }
    std::int64_t position() const { return m_position; }
    std::int64_t remaining() const { return m_bytes->size() - m_position; }
    void seek(std::int64_t position);
    /// `what` names the bytes for the error: "tensor 'x'".
    void skip(std::int64_t length, std::string_view what);

    std::uint8_t byte()
    {
        if (m_position < m_bufferStart || m_position - m_bufferStart >= std::ssize(m_buffer))
            refill();
        return m_buffer[m_position++ - m_bufferStart];
    }

    template <typename Number>
    Number number()
    {
        std::array<std::uint8_t, sizeof(Number)> bytes{};
        std::ranges::generate(bytes, [this] { return byte(); });
        if (m_order == ByteOrder::Big)
            std::ranges::reverse(bytes);
        return std::bit_cast<Number>(bytes);
    }

    /// LEB128. A value past the range of int64 comes out negative.
    std::int64_t varint();
    /// Throws Error for more than `maxTextBytes`.
    std::string text(std::int64_t length);

    static constexpr std::int64_t maxTextBytes = 100'000'000;

private:
    void refill();

    ByteSourcePtr m_bytes;
    ByteOrder m_order;
    Context m_context;
    std::int64_t m_position = 0;
    std::int64_t m_bufferStart = 0;
    std::string m_buffer;
};

} // namespace tensorgraft
