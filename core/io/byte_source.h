#pragma once

#include "core/base/context.h"

#include <cstddef>
#include <memory>
#include <optional>

namespace tensorgraft {

class File;

/// Where bytes lie in a file exactly as they are, so that the kernel can copy them. `file` is null for those
/// that are as cheap to read, but must be read because their checksum is tested on the way.
struct FileRange {
    const File *file = nullptr;
    std::int64_t offset = 0;
};

/// Bytes with random access: a file, a part of one, an archive's member. Thread-safe.
class ByteSource {
public:
    /// `name` is what errors call it: the path of the file.
    ByteSource(std::string name, std::int64_t size) : m_name(std::move(name)), m_size(size) {}
    ByteSource(const ByteSource &) = delete;
    ByteSource &operator=(const ByteSource &) = delete;
    virtual ~ByteSource() = default;

    const std::string &name() const { return m_name; }
    std::int64_t size() const { return m_size; }

    /// Throws FileError unless the range lies inside. `what` names it: "tensor 'x'".
    void requireRange(std::int64_t offset, std::int64_t length, std::string_view what) const;
    /// Both check the range first.
    void read(std::int64_t offset, std::int64_t length, std::byte *out, const Context &context = {}) const;
    std::string readText(std::int64_t offset, std::int64_t length) const;

    /// Set when all bytes from `offset` on are a plain range of a file.
    virtual std::optional<FileRange> fileRange(std::int64_t offset) const;

private:
    virtual void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                           const Context &context) const = 0;

    std::string m_name;
    std::int64_t m_size;
};

using ByteSourcePtr = std::shared_ptr<const ByteSource>;

ByteSourcePtr bytesInMemory(std::string name, std::string bytes);
/// Checks the range, as requireRange() does.
ByteSourcePtr subrange(ByteSourcePtr whole, std::int64_t offset, std::int64_t length, std::string_view what);

} // namespace tensorgraft
