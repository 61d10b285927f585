#pragma once

#include "core/formats/containers/zip/checked_bytes.h"

namespace tensorgraft {

/// The bytes that a raw deflate stream holds, with random access in bounded memory and linear time.
/// Reading in order costs one pass. A large stream that is read again and again, as a transposition does,
/// is unpacked once into a nameless temporary file. The checksum is tested at the end. If it fails, that read
/// and all later ones tell their Context.
ByteSourcePtr inflated(ByteSourcePtr compressed, MemberChecksum member);

} // namespace tensorgraft
