#pragma once

#include "core/formats/containers/field_reader.h"

// FlatBuffers' wire format. Its library needs the whole file in memory, and a model must be listed without
// reading its weights. Whatever lies outside the file throws FileError.
namespace tensorgraft {

/// Where the elements of a vector or a string lie.
struct FlatVector {
    std::int64_t offset = 0;
    std::int64_t count = 0;
};

/// Fields go by their numbers in the schema, and are zero or empty when absent. The reader must outlive it.
class FlatTable {
public:
    static FlatTable root(FieldReader &in) { return {in, target(in, 0)}; }

    template <typename Number>
    Number number(int field) const
    {
        const std::optional<std::int64_t> at = find(field);
        return at ? numberAt<Number>(*m_in, *at) : Number{};
    }

    std::optional<FlatTable> table(int field) const;
    FlatVector vector(int field, std::int64_t elementBytes = 4) const;
    /// From a vector of tables. Throws Error for an index outside it.
    FlatTable element(FlatVector tables, std::int64_t index) const;
    /// These two throw Error for more than `most` elements.
    std::string text(int field, std::int64_t most) const;
    std::vector<std::int64_t> integers(int field, std::int64_t most) const;

private:
    FlatTable(FieldReader &in, std::int64_t offset) : m_in(&in), m_offset(offset) {}

    template <typename Number>
    static Number numberAt(FieldReader &in, std::int64_t offset)
    {
        in.seek(offset);
        return in.number<Number>();
    }
    static std::int64_t target(FieldReader &in, std::int64_t pointer);
    std::optional<std::int64_t> find(int field) const;
    FlatVector shortVector(int field, std::int64_t elementBytes, std::int64_t most) const;

    FieldReader *m_in;
    std::int64_t m_offset;
};

} // namespace tensorgraft
