#include "core/formats/containers/zip/inflated.h"

#include "core/base/block_cache.h"
#include "core/io/file.h"
#include "core/io/scratch_file.h"

#include <libdeflate.h>
#include <zlib.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>

namespace tensorgraft {
namespace {

constexpr std::int64_t pieceBytes = 1 << 20;
/// A header is inflated on its own, so that listing an archive neither unpacks nor keeps anything.
constexpr std::int64_t headerBytes = 4096;
constexpr std::int64_t passesBeforeUnpacking = 3;
/// Anything smaller stays in the cache while it is in use.
constexpr std::int64_t smallestToUnpack = 8 * pieceBytes;

struct Stream : MemberChecksum {
    ByteSourcePtr compressed;
    mutable std::atomic<bool> isDamaged = false;

    std::string what() const { return "the zip member '" + name + "'"; }
};

/// One pass over a stream.
class Inflater {
public:
    explicit Inflater(const Stream &stream) : m_stream(stream)
    {
        if (inflateInit2(&m_zlib, -MAX_WBITS) != Z_OK)
            throw std::bad_alloc();
    }
    Inflater(const Inflater &) = delete;
    Inflater &operator=(const Inflater &) = delete;
    ~Inflater() { inflateEnd(&m_zlib); }

    std::int64_t position() const { return m_position; }

    Buffer next(std::int64_t most, const Context &context)
    {
        context.throwIfStopped();
        Buffer out(std::min(most, m_stream.size - m_position));
        Buffer in(std::min<std::int64_t>(out.size() + 512, 64 << 10));
        m_zlib.next_out = reinterpret_cast<Bytef *>(out.data());
        m_zlib.avail_out = out.size();
        while (m_zlib.avail_out > 0) {
            const std::int64_t length = std::min(in.size(), m_stream.compressed->size() - m_consumed);
            m_stream.compressed->read(m_consumed, length, in.data(), context);
            m_zlib.next_in = reinterpret_cast<Bytef *>(in.data());
            m_zlib.avail_in = length;
            const int status = inflate(&m_zlib, Z_NO_FLUSH);
            m_consumed += length - m_zlib.avail_in;
            if (status != Z_OK && (status != Z_STREAM_END || m_zlib.avail_out > 0))
                throw FileError(m_stream.compressed->name(),
                                m_stream.what() + " cannot be decompressed, so the file is damaged");
        }
        m_position += out.size();
        m_crc = libdeflate_crc32(m_crc, out.data(), out.size());
        if (m_position == m_stream.size && m_stream.crc != 0 && m_crc != m_stream.crc)
            m_stream.isDamaged = true;
        return out;
    }

private:
    const Stream &m_stream;
    z_stream m_zlib{};
    std::int64_t m_consumed = 0;
    std::int64_t m_position = 0;
    std::uint32_t m_crc = 0;
};

FilePtr unpackToTemporaryFile(const Stream &stream, const Context &context)
{
    const std::string action = "unpack " + stream.what() + " into this folder (TMPDIR names another)";
    Descriptor descriptor = openScratchFile(action);
    for (Inflater inflater(stream); inflater.position() < stream.size;) {
        const Buffer piece = inflater.next(pieceBytes, context);
        for (std::int64_t done = 0; done < piece.size();) {
            const ssize_t written = ::write(descriptor.get(), piece.data() + done, piece.size() - done);
            if (written < 0 && errno != EINTR)
                throwSystemError(scratchFolder(), action);
            done += std::max<ssize_t>(written, 0);
        }
    }
    return std::make_shared<File>(std::move(descriptor),
                                  FileStamp{.path = scratchFolder(), .size = stream.size});
}

class InflatedBytes final : public ByteSource {
public:
    InflatedBytes(ByteSourcePtr compressed, MemberChecksum member)
        : ByteSource(compressed->name(), member.size), m_stream{std::move(member), std::move(compressed)}
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override
    {
        inflateRange(offset, length, out, context);
        if (m_stream.isDamaged)
            m_stream.tellFailure(name(), context);
    }

    void inflateRange(std::int64_t offset, std::int64_t length, std::byte *out, const Context &context) const
    {
        std::unique_lock lock(m_mutex);
        if (m_inflatedBytes == 0 && offset == 0 && length <= headerBytes) {
            std::memcpy(out, Inflater(m_stream).next(length, context).data(), length);
            return;
        }
        if (!m_unpacked && size() >= smallestToUnpack && m_inflatedBytes / passesBeforeUnpacking >= size())
            m_unpacked = unpackToTemporaryFile(m_stream, context);
        if (m_unpacked) {
            lock.unlock();
            m_unpacked->read(offset, length, out, context);
            return;
        }
        for (std::int64_t at = offset, end = offset + length; at < end;) {
            const std::int64_t index = at / pieceBytes;
            const auto piece = m_pieces.get(index, [&] { return inflateUpTo(index, context); });
            const std::int64_t taken = std::min(end - at, piece->size() - at % pieceBytes);
            std::memcpy(out + (at - offset), piece->data() + at % pieceBytes, taken);
            at += taken;
        }
    }

    Buffer inflateUpTo(std::int64_t index, const Context &context) const
    {
        // Taken out, so that one that failed is not used again.
        std::unique_ptr<Inflater> inflater = std::move(m_inflater);
        if (!inflater || inflater->position() > index * pieceBytes)
            inflater = std::make_unique<Inflater>(m_stream);
        for (;;) {
            const std::int64_t current = inflater->position() / pieceBytes;
            Buffer piece = inflater->next(pieceBytes, context);
            m_inflatedBytes += piece.size();
            if (current == index) {
                if (inflater->position() < size())
                    m_inflater = std::move(inflater);
                return piece;
            }
            // Another worker is probably about to ask for it.
            m_pieces.get(current, [&] { return std::move(piece); });
        }
    }

    Stream m_stream;
    BlockCache m_pieces;
    mutable std::mutex m_mutex;
    mutable std::unique_ptr<Inflater> m_inflater;
    mutable std::int64_t m_inflatedBytes = 0;
    mutable FilePtr m_unpacked;
};

} // namespace

ByteSourcePtr inflated(ByteSourcePtr compressed, MemberChecksum member)
{
    return std::make_shared<InflatedBytes>(std::move(compressed), std::move(member));
}

} // namespace tensorgraft
