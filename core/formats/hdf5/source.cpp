#include "core/formats/hdf5/source.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::hdf5 {

SourceFile::SourceFile(ByteSourcePtr bytes, ByteSourcePtr values)
    : m_bytes(std::move(bytes)), m_values(std::move(values))
{
    m_storage.size = m_bytes->size();
    m_storage.read = [this](std::int64_t offset, std::int64_t length, std::byte *out) {
        m_bytes->read(offset, length, out);
    };
    try {
        m_file = openFile(m_storage);
    } catch (const Error &error) {
        fail({}, error);
    }
}

void SourceFile::fail(std::string_view key, const Error &error) const
{
    m_storage.rethrowFailure();
    if (const auto *named = dynamic_cast<const FileError *>(&error))
        throw FileError(*named);
    throw FileError(m_bytes->name(),
                    key.empty() ? error.what() : fmt::format("'{}': {}", printable(key), error.what()));
}

const Origin *originOf(const Node &node)
{
    return dynamic_cast<const Origin *>(node.native.get());
}

} // namespace tensorgraft::hdf5
