#pragma once

#include "core/formats/containers/field_reader.h"

// Protobuf's wire format. The libraries for it parse from memory, and a model must be listed without
// reading its weights.
namespace tensorgraft::protobuf {

enum class Wire { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

/// Where a message, or one field's value, lies in the file.
struct Span {
    std::int64_t begin = 0;
    std::int64_t end = 0;

    std::int64_t size() const { return end - begin; }
};

struct WireField {
    std::int64_t number = 0;
    Wire wire = Wire::Varint;
    Span span;
    /// For a Varint.
    std::int64_t integer = 0;

    /// Protobuf skips a field whose wire type is not the expected one.
    bool holdsBytes(int wanted) const { return number == wanted && wire == Wire::Bytes; }
    bool holdsInteger(int wanted) const { return number == wanted && wire == Wire::Varint; }
};

/// `visit` may move the reader.
void forEachField(FieldReader &in, Span message, const std::function<void(const WireField &)> &visit);
/// The numbers of a repeated field, packed or not, as their bits. `element` is how one is stored.
void forEachNumber(FieldReader &in, const WireField &field, Wire element,
                   const std::function<void(std::int64_t)> &visit);
std::string textAt(FieldReader &in, Span span);
/// A message of two strings.
std::pair<std::string, std::string> pairAt(FieldReader &in, Span span);

} // namespace tensorgraft::protobuf
