#pragma once

#include "core/base/value.h"
#include "core/formats/containers/field_reader.h"

// msgpack libraries parse from memory only, and a checkpoint must be listed without reading its arrays.
namespace tensorgraft {

/// What a value's first bytes say.
struct MsgpackHeader {
    enum class Kind { Plain, Text, Bytes, List, Map, Extension };

    Kind kind = Kind::Plain;
    /// In bytes, or in entries for a container.
    std::int64_t size = 0;
    Value value;
    /// Set when `value` would not be written back as the same thing.
    std::string_view typeName;
};

/// `in` is big-endian, and is left at the value's content, or at an extension's code. Nothing for 0xc1, the
/// one byte that starts no value.
std::optional<MsgpackHeader> readMsgpackHeader(FieldReader &in);

} // namespace tensorgraft
