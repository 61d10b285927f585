// LevelDB's table. Numbers are varints unless sized.
//
//     footer, the last 48 bytes   offset and size of a block of metadata and of the index; padding; u64 magic
//     block                       entries, u32 offsets and their u32 count; after its size, u8 compression,
//     u32 CRC entry                       length shared with the last key, length of the rest, of the value;
//     those two
//
// The values of the index are the offsets and sizes of the other blocks.

#include "core/formats/tensorflow/table.h"

#include "core/formats/containers/castagnoli.h"
#include "core/formats/containers/field_reader.h"
#include "core/formats/containers/little_endian.h"

#include <fmt/core.h>
#include <snappy.h>

namespace tensorgraft::tensorflow {
namespace {

constexpr std::uint64_t tableMagic = 0xdb4775248b80fb57;
constexpr std::int64_t footerBytes = 48;
constexpr std::int64_t trailerBytes = 5;
constexpr std::int64_t maxBytes = 256 << 20;
constexpr std::size_t maxEntries = 1'000'000;

class TableReader {
public:
    TableReader(const ByteSource &file, const Context &context) : m_file(file), m_context(context) {}

    SortedTable read()
    {
        FieldReader footer = readerOf(m_file.readText(m_file.size() - footerBytes, footerBytes));
        footer.varint();
        footer.varint();
        SortedTable index;
        addBlock(footer, index);
        SortedTable table;
        for (const auto &[last, place] : index) {
            FieldReader handle = readerOf(place);
            addBlock(handle, table);
        }
        return table;
    }

private:
    FieldReader readerOf(std::string bytes) const
    {
        return FieldReader(bytesInMemory(m_file.name(), std::move(bytes)), ByteOrder::Little, m_context);
    }

    void spend(std::uint64_t bytes)
    {
        if (bytes > m_left)
            throw Error("its index is over the limit of 256 MiB");
        m_left -= bytes;
    }

    std::string readBlock(std::int64_t offset, std::int64_t size)
    {
        m_file.requireRange(offset, size, "a block of the index");
        spend(size);
        std::string block = m_file.readText(offset, size + trailerBytes);
        if (extendCrc32c(0, block.data(), size + 1) != unmaskedCrc(numberAt<std::uint32_t>(block, size + 1)))
            throw Error(fmt::format(
                "the block at offset {} does not match its checksum, so the file is damaged", offset));
        const int compression = static_cast<std::uint8_t>(block[size]);
        block.resize(size);
        if (compression == 0)
            return block;
        std::size_t length = 0;
        std::string plain;
        if (compression == 1 && snappy::GetUncompressedLength(block.data(), block.size(), &length)) {
            spend(length);
            if (snappy::Uncompress(block.data(), block.size(), &plain))
                return plain;
        }
        throw Error(fmt::format("the block at offset {} cannot be decompressed", offset));
    }

    void addBlock(FieldReader &handle, SortedTable &table)
    {
        const std::int64_t offset = handle.varint();
        std::string block = readBlock(offset, handle.varint());
        const std::int64_t restarts = numberAt<std::uint32_t>(block, std::ssize(block) - 4);
        const std::int64_t end = std::ssize(block) - 4 * (restarts + 1);
        const auto require = [&](bool holds) {
            if (!holds)
                throw Error(fmt::format("the block at offset {} is damaged", offset));
        };
        require(end >= 0);
        block.resize(end);
        std::string key;
        for (FieldReader in = readerOf(std::move(block)); in.remaining() > 0;) {
            const std::int64_t shared = in.varint();
            const std::int64_t rest = in.varint();
            const std::int64_t valueLength = in.varint();
            require(fitsWithin(0, shared, std::ssize(key)));
            spend(shared);
            key.resize(shared);
            key += in.text(rest);
            require(table.try_emplace(key, in.text(valueLength)).second);
            if (table.size() > maxEntries)
                throw Error(fmt::format("its index has more than {} entries", maxEntries));
        }
    }

    const ByteSource &m_file;
    const Context &m_context;
    std::uint64_t m_left = maxBytes;
};

} // namespace

bool endsLikeTable(const ByteSource &file)
{
    return file.size() >= footerBytes &&
           numberAt<std::uint64_t>(file.readText(file.size() - 8, 8), 0) == tableMagic;
}

SortedTable readTable(const ByteSource &file, const Context &context)
{
    if (!endsLikeTable(file))
        throw Error("it lacks the end of a TensorFlow index, so the file is cut off or damaged");
    return TableReader(file, context).read();
}

std::uint32_t unmaskedCrc(std::uint32_t stored)
{
    return std::rotl(stored - 0xa282ead8U, 15);
}

} // namespace tensorgraft::tensorflow
