#pragma once

#include "core/base/key_index.h"
#include "core/io/byte_source.h"

#include <vector>

namespace tensorgraft {

struct Contents;

struct ZipMember {
    std::string name;
    std::int64_t size = 0;
    std::int64_t compressedSize = 0;
    std::int64_t headerOffset = 0;
    /// 0 where the writer did not compute it.
    std::uint32_t crc = 0;
    std::uint16_t method = 0;
    bool isEncrypted = false;
};

/// The directory of a zip file. It is our own because libzip does not tell where a member's bytes lie,
/// which is what lets tensors be read in place.
class ZipArchive {
public:
    /// Throws Error for a cut-off or damaged file.
    explicit ZipArchive(ByteSourcePtr bytes);
    ZipArchive(const ZipArchive &) = delete;
    ZipArchive &operator=(const ZipArchive &) = delete;

    /// Whether a file that starts with `head` is a zip file.
    static bool recognises(std::string_view head);
    /// The name of the member that a zip file starts with, or nothing.
    static std::string_view firstName(std::string_view head);

    /// The files, without the folders, in the directory's order.
    const std::vector<ZipMember> &members() const { return m_members; }
    /// The last member of that name, or null.
    const ZipMember *find(std::string_view name) const;

    /// When a member's checksum is tested. A failure is the problem `checksum`, told to the Context of the
    /// read that finds it and of every later one.
    enum class Testing { OnceReadWhole, AtFirstRead, Never };

    /// The member's uncompressed bytes, which may outlive the archive.
    ByteSourcePtr open(const ZipMember &member, Testing testing = Testing::OnceReadWhole) const;
    /// Throws Error when there is no such member.
    ByteSourcePtr open(std::string_view name, Testing testing = Testing::OnceReadWhole) const;

    /// For members of one name, and for a second zip file that was saved into the same file.
    void addProblemsTo(Contents &contents) const;

private:
    ByteSourcePtr m_bytes;
    std::vector<ZipMember> m_members;
    KeyIndex m_byName;
    std::vector<std::string> m_repeatedNames;
    /// Where a second zip file starts, if one does.
    std::optional<std::int64_t> m_nextArchive;
};

} // namespace tensorgraft
