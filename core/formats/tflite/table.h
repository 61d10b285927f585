#pragma once

#include "core/io/paged_copy.h"

#include <flatbuffers/flatbuffers.h>

// FlatBuffers verifies and reads a buffer in memory, and most of a model's is weights. So each step here
// first loads the few bytes that the library is about to look at. What fails its checks throws FileError.
namespace tensorgraft::tflite {

/// Where the elements of a vector lie in the file.
struct Extent {
    std::int64_t offset = 0;
    std::int64_t count = 0;
};

/// The part of a file that can be a FlatBuffer.
PagedCopy flatBufferOf(const ByteSourcePtr &file, const Context &context);

/// Fields go by their numbers in the schema, and are zero or empty when absent. The buffer must outlive it.
class Table {
public:
    static Table root(PagedCopy &buffer);

    template <typename Number>
    Number number(int field) const
    {
        const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(field);
        const flatbuffers::Table &table = loaded(slot);
        require(table.VerifyField<Number>(verifier(), slot, sizeof(Number)));
        return table.GetField<Number>(slot, 0);
    }

    std::optional<Table> table(int field) const;
    /// Its elements are not read.
    Extent vector(int field, std::int64_t elementBytes = 4) const;
    /// From a vector of tables. Throws Error for an index outside it.
    Table element(Extent tables, std::int64_t index) const;
    /// These two throw Error for more than `most` elements.
    std::string text(int field, std::int64_t most) const;
    std::vector<std::int64_t> integers(int field, std::int64_t most) const;

private:
    Table(PagedCopy &buffer, std::int64_t offset) : m_buffer(&buffer), m_offset(offset) {}

    flatbuffers::Verifier verifier() const;
    void require(bool isVerified) const;
    /// Verified, and with that field. It is valid until the next call on any table.
    const flatbuffers::Table &loaded(flatbuffers::voffset_t slot) const;
    /// What a field points to, with its first word; null when it is absent.
    const std::uint8_t *target(int field) const;
    const std::uint8_t *wholeVector(int field, std::int64_t elementBytes, std::int64_t most) const;

    PagedCopy *m_buffer;
    std::int64_t m_offset;
};

} // namespace tensorgraft::tflite
