#pragma once

#include "core/io/byte_source.h"
#include "core/io/descriptor.h"

namespace tensorgraft {

/// Which file a path led to, and which version of it.
struct FileStamp {
    std::string path;
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t modifiedNanoseconds = 0;

    /// Follows links. Empty when nothing is there.
    static std::optional<FileStamp> of(const std::string &path);

    bool isSameFile(const FileStamp &other) const { return device == other.device && inode == other.inode; }
    /// Throws FileError when the path now leads to another file, or the file was written to.
    void requireUnchanged() const;

    bool operator==(const FileStamp &other) const = default;
};

/// A regular file, read with pread: a mapping would count against the memory budget, and would
/// kill the process when the file is truncated.
class File final : public ByteSource {
public:
    static std::shared_ptr<const File> open(const std::string &path);
    File(Descriptor descriptor, FileStamp stamp);
    ~File() override;

    int descriptor() const { return m_descriptor.get(); }
    const FileStamp &stamp() const { return m_stamp; }
    std::optional<FileRange> fileRange(std::int64_t offset) const override;

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override;

    Descriptor m_descriptor;
    FileStamp m_stamp;
};

using FilePtr = std::shared_ptr<const File>;

/// A whole file that is meant to be small; throws FileError when it exceeds `limit` bytes.
std::string readSmallFile(const std::string &path, std::int64_t limit);

} // namespace tensorgraft
