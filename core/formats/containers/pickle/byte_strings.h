#pragma once

#include "core/formats/containers/pickle/object.h"

namespace tensorgraft::pickle {

/// The string that holds the data of a `bytes` or `bytearray`, however it is pickled; null for other objects.
/// Before protocol 3 that is text, with one character for each byte.
const Object *byteStringOf(const Object &object);

/// The data of a byte string, or of text that stands for one, read when it is needed. Where the caller
/// knows how many bytes there must be, text is not even scanned until then. Throws Error for other objects.
ByteSourcePtr dataOf(const Pickle &pickle, const Object &object, std::optional<std::int64_t> size = {});

} // namespace tensorgraft::pickle
