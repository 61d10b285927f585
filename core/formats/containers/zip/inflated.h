#pragma once

#include "core/io/byte_source.h"

namespace tensorgraft {

/// The `size` bytes that a raw deflate stream holds, with random access in bounded memory and linear time.
/// Reading in order costs one pass. A large stream that is read again and again, as a transposition does,
/// is unpacked once into a nameless temporary file. `crc` is tested at the end, unless it is 0. `what` names
/// the stream in errors.
ByteSourcePtr inflated(ByteSourcePtr compressed, std::int64_t size, std::uint32_t crc, std::string what);

} // namespace tensorgraft
