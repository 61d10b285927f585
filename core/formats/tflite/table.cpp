#include "core/formats/tflite/table.h"

#include <fmt/core.h>

namespace tensorgraft::tflite {
namespace {

constexpr std::int64_t wordBytes = sizeof(flatbuffers::uoffset_t);

} // namespace

PagedCopy flatBufferOf(const ByteSourcePtr &file, const Context &context)
{
    return {file, std::min<std::int64_t>(file->size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), context};
}

Table Table::root(PagedCopy &buffer)
{
    return Table(buffer, 0).element({0, 1}, 0);
}

flatbuffers::Verifier Table::verifier() const
{
    return {m_buffer->data(), static_cast<std::size_t>(m_buffer->size())};
}

void Table::require(bool isVerified) const
{
    if (!isVerified) {
        throw FileError(m_buffer->file()->name(),
                        fmt::format("the table at offset {} or one of its fields does not fit into its {} "
                                    "bytes, so the file is cut off or damaged",
                                    m_offset, m_buffer->file()->size()));
    }
}

const flatbuffers::Table &Table::loaded(flatbuffers::voffset_t slot) const
{
    m_buffer->trim();
    m_buffer->load(m_offset, wordBytes);
    const std::uint8_t *start = m_buffer->data() + m_offset;
    const auto &table = *reinterpret_cast<const flatbuffers::Table *>(start);
    // The first check is of where its vtable lies, and the second of what that holds.
    require(verifier().VerifyTableStart(start));
    m_buffer->load(table.GetVTable() - m_buffer->data(), slot + std::int64_t{sizeof slot});
    require(verifier().VerifyTableStart(start));
    m_buffer->load(m_offset + table.GetOptionalFieldOffset(slot), sizeof(flatbuffers::largest_scalar_t));
    return table;
}

const std::uint8_t *Table::target(int field) const
{
    const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(field);
    const flatbuffers::Table &table = loaded(slot);
    require(table.VerifyOffset(verifier(), slot));
    const auto *found = table.GetPointer<const std::uint8_t *>(slot);
    if (found)
        m_buffer->load(found - m_buffer->data(), wordBytes);
    return found;
}

std::optional<Table> Table::table(int field) const
{
    const std::uint8_t *found = target(field);
    return found ? std::optional(Table(*m_buffer, found - m_buffer->data())) : std::nullopt;
}

Extent Table::vector(int field, std::int64_t elementBytes) const
{
    const std::uint8_t *found = target(field);
    if (!found)
        return {};
    require(verifier().VerifyVectorOrString(found, elementBytes));
    const auto &elements = *reinterpret_cast<const flatbuffers::Vector<std::uint8_t> *>(found);
    return {elements.Data() - m_buffer->data(), elements.size()};
}

Table Table::element(Extent tables, std::int64_t index) const
{
    if (index < 0 || index >= tables.count)
        throw Error(fmt::format("it refers to entry {} of a list of {}, so the file is damaged", index,
                                tables.count));
    const std::int64_t entry = tables.offset + wordBytes * index;
    m_buffer->load(entry, wordBytes);
    const flatbuffers::uoffset_t distance = verifier().VerifyOffset(entry);
    require(distance != 0);
    return {*m_buffer, entry + distance};
}

const std::uint8_t *Table::wholeVector(int field, std::int64_t elementBytes, std::int64_t most) const
{
    const Extent found = vector(field, elementBytes);
    if (found.count > most)
        throw Error(fmt::format("the name or list at offset {} has a length of {}, over the limit of {}",
                                found.offset, found.count, most));
    if (found.count == 0)
        return nullptr;
    m_buffer->load(found.offset, found.count * elementBytes);
    return m_buffer->data() + found.offset - wordBytes;
}

std::string Table::text(int field, std::int64_t most) const
{
    return flatbuffers::GetString(reinterpret_cast<const flatbuffers::String *>(wholeVector(field, 1, most)));
}

std::vector<std::int64_t> Table::integers(int field, std::int64_t most) const
{
    const auto *found = reinterpret_cast<const flatbuffers::Vector<std::int32_t> *>(
        wholeVector(field, sizeof(std::int32_t), most));
    return found ? std::vector<std::int64_t>(found->begin(), found->end()) : std::vector<std::int64_t>();
}

} // namespace tensorgraft::tflite
