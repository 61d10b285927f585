#include "core/io/byte_source.h"

#include "core/base/checked.h"

#include <fmt/core.h>

#include <cstring>

namespace tensorgraft {
namespace {

class MemoryBytes final : public ByteSource {
public:
    MemoryBytes(std::string name, std::string bytes)
        : ByteSource(std::move(name), std::ssize(bytes)), m_bytes(std::move(bytes))
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        std::memcpy(out, m_bytes.data() + offset, length);
    }

    std::string m_bytes;
};

class Subrange final : public ByteSource {
public:
    Subrange(ByteSourcePtr whole, std::int64_t offset, std::int64_t length)
        : ByteSource(whole->name(), length), m_whole(std::move(whole)), m_offset(offset)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t offset) const override
    {
        return m_whole->fileRange(m_offset + offset);
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override
    {
        m_whole->read(m_offset + offset, length, out, context);
    }

    ByteSourcePtr m_whole;
    std::int64_t m_offset;
};

} // namespace

void ByteSource::requireRange(std::int64_t offset, std::int64_t length, std::string_view what) const
{
    if (!fitsWithin(offset, length, m_size)) {
        throw FileError(m_name, fmt::format("{} needs {} bytes at offset {}, but there are only {}, so the "
                                            "file is cut off or damaged",
                                            what, length, offset, m_size));
    }
}

void ByteSource::read(std::int64_t offset, std::int64_t length, std::byte *out, const Context &context) const
{
    requireRange(offset, length, "reading");
    if (length > 0)
        readBytes(offset, length, out, context);
}

std::string ByteSource::readText(std::int64_t offset, std::int64_t length) const
{
    requireRange(offset, length, "reading");
    std::string text(length, '\0');
    read(offset, length, reinterpret_cast<std::byte *>(text.data()));
    return text;
}

std::optional<FileRange> ByteSource::fileRange(std::int64_t /*offset*/) const
{
    return std::nullopt;
}

ByteSourcePtr bytesInMemory(std::string name, std::string bytes)
{
    return std::make_shared<MemoryBytes>(std::move(name), std::move(bytes));
}

ByteSourcePtr subrange(ByteSourcePtr whole, std::int64_t offset, std::int64_t length, std::string_view what)
{
    whole->requireRange(offset, length, what);
    return std::make_shared<Subrange>(std::move(whole), offset, length);
}

} // namespace tensorgraft
