#pragma once

#include "core/io/byte_source.h"

#include <set>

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

/// Where several processes share the reading of a member, none reads enough to test it. While this lives,
/// those that read its first, middle or last byte take that on, so it is read at most three more times.
class BegunChecksums {
public:
    BegunChecksums();
    BegunChecksums(const BegunChecksums &) = delete;
    BegunChecksums &operator=(const BegunChecksums &) = delete;
    ~BegunChecksums();

    /// Tests those that are still untested, and tells `context` of failures.
    void finish(const Context &context) const;

private:
    /// Those that were begun, by any thread of this process.
    mutable std::set<ByteSourcePtr> m_members;
};

} // namespace tensorgraft
