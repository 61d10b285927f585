#pragma once

#include "core/io/byte_source.h"

namespace tensorgraft {

/// What a zip directory says of a member's uncompressed bytes, or another index of a tensor's.
struct MemberChecksum {
    std::string name;
    std::int64_t size = 0;
    /// 0 where the writer did not compute it.
    std::uint32_t crc = 0;
    /// CRC-32C, in the place of zip's CRC-32.
    bool isCastagnoli = false;
    std::string_view noun = "zip member";

    /// Tells the problem `checksum`.
    void tellFailure(const std::string &file, const Context &context) const;
};

/// The member at `offset`. Its checksum is tested by the read that brings the bytes read, in any order and by
/// any threads, to `bytesBeforeTest`. If it fails, that read and all later ones tell their Context.
ByteSourcePtr checkedBytes(ByteSourcePtr whole, std::int64_t offset, MemberChecksum member,
                           std::int64_t bytesBeforeTest);

} // namespace tensorgraft
