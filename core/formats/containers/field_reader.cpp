#include "core/formats/containers/field_reader.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

constexpr std::int64_t bufferBytes = 8 << 10;

} // namespace

FieldReader::FieldReader(ByteSourcePtr bytes, ByteOrder order, Context context)
    : m_bytes(std::move(bytes)), m_order(order), m_context(std::move(context))
{
}

void FieldReader::seek(std::int64_t position)
{
    m_bytes->requireRange(position, 0, "the header");
    m_position = position;
}

void FieldReader::skip(std::int64_t length, std::string_view what)
{
    m_bytes->requireRange(m_position, length, what);
    m_position += length;
}

std::int64_t FieldReader::varint()
{
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const std::uint8_t next = byte();
        value |= std::uint64_t{next & 0x7fU} << shift;
        if (next < 0x80)
            return static_cast<std::int64_t>(value);
    }
    throw Error(fmt::format("the number before offset {} is longer than 64 bits", m_position));
}

std::string FieldReader::text(std::int64_t length)
{
    const std::int64_t start = m_position;
    skip(length, "a string");
    if (length > maxTextBytes) {
        throw Error(fmt::format("the string at offset {} has {} bytes, over the limit of {}", start, length,
                                maxTextBytes));
    }
    if (start >= m_bufferStart && m_position - m_bufferStart <= std::ssize(m_buffer))
        return m_buffer.substr(start - m_bufferStart, length);
    return m_bytes->readText(start, length);
}

void FieldReader::refill()
{
    m_context.throwIfStopped();
    m_bytes->requireRange(m_position, 1, "the header");
    m_buffer = m_bytes->readText(m_position, std::min(bufferBytes, remaining()));
    m_bufferStart = m_position;
}

} // namespace tensorgraft
