// A table starts with an i32 that leads back to its vtable: u16 size, u16 size of the table, and a u16 offset
// for each field, or 0. A pointer is a u32 that counts from itself. A vector is a u32 count and its elements.

#include "core/formats/containers/flat_table.h"

#include <fmt/core.h>

namespace tensorgraft {

std::int64_t FlatTable::target(FieldReader &in, std::int64_t pointer)
{
    return pointer + numberAt<std::uint32_t>(in, pointer);
}

std::optional<std::int64_t> FlatTable::find(int field) const
{
    const std::int64_t vtable = m_offset - numberAt<std::int32_t>(*m_in, m_offset);
    const int entry = 4 + 2 * field;
    if (entry + 2 > numberAt<std::uint16_t>(*m_in, vtable))
        return std::nullopt;
    const std::int64_t offset = numberAt<std::uint16_t>(*m_in, vtable + entry);
    return offset == 0 ? std::nullopt : std::optional(m_offset + offset);
}

std::optional<FlatTable> FlatTable::table(int field) const
{
    const std::optional<std::int64_t> at = find(field);
    return at ? std::optional(FlatTable(*m_in, target(*m_in, *at))) : std::nullopt;
}

FlatVector FlatTable::vector(int field, std::int64_t elementBytes) const
{
    const std::optional<std::int64_t> at = find(field);
    if (!at)
        return {};
    const std::int64_t start = target(*m_in, *at);
    const FlatVector found{start + 4, numberAt<std::uint32_t>(*m_in, start)};
    m_in->source()->requireRange(found.offset, found.count * elementBytes, "a vector");
    return found;
}

FlatTable FlatTable::element(FlatVector tables, std::int64_t index) const
{
    if (index < 0 || index >= tables.count)
        throw Error(fmt::format("it refers to entry {} of a list of {}, so the file is damaged", index,
                                tables.count));
    return {*m_in, target(*m_in, tables.offset + 4 * index)};
}

FlatVector FlatTable::shortVector(int field, std::int64_t elementBytes, std::int64_t most) const
{
    const FlatVector found = vector(field, elementBytes);
    if (found.count > most)
        throw Error(fmt::format("the name or list at offset {} has a length of {}, over the limit of {}",
                                found.offset, found.count, most));
    return found;
}

std::string FlatTable::text(int field, std::int64_t most) const
{
    const FlatVector found = shortVector(field, 1, most);
    m_in->seek(found.offset);
    return m_in->text(found.count);
}

std::vector<std::int64_t> FlatTable::integers(int field, std::int64_t most) const
{
    const FlatVector found = shortVector(field, 4, most);
    std::vector<std::int64_t> all(found.count);
    m_in->seek(found.offset);
    std::ranges::generate(all, [&] { return m_in->number<std::int32_t>(); });
    return all;
}

} // namespace tensorgraft
