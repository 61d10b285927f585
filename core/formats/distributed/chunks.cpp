#include "core/formats/distributed/chunks.h"

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/formats/distributed/safetensors_pieces.h"
#include "core/formats/orbax/compression.h"
#include "core/formats/pytorch/archive.h"
#include "core/formats/safetensors/header.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::distributed {
namespace {

constexpr std::int64_t maxValueBytes = 256 << 20;
/// More than torch.save puts around one tensor.
constexpr std::int64_t zipOverhead = 8 << 10;
/// More than zstd can reach.
constexpr std::int64_t maxCompression = 1 << 16;

ByteSourcePtr bytesIn(const StoredRange &range)
{
    return subrange(range.file->bytes(), range.offset, range.length, "a chunk");
}

/// Where a tensor's compressed chunks are kept once unpacked. The size of a stream is known only at its end,
/// so each gets the same room.
struct Room {
    Room(const std::string &name, std::int64_t chunks, std::int64_t bytesEach)
        : bytes(bytesEach), decoded(name, DType::UInt8, {chunks, bytesEach}, {1, bytesEach})
    {
    }

    /// Sets `size` when it has to unpack them.
    ByteSourcePtr get(std::int64_t index, const ByteSource &packed, std::int64_t &size,
                      const Context &context) const
    {
        return decoded.get(index, [&](const DecodedChunks::Sink &sink) {
            std::int64_t done = 0;
            const auto put = [&](const std::byte *piece, std::int64_t length) {
                sink(piece, length);
                done += length;
            };
            orbax::decompress(packed, orbax::Compression::Zstd, put, context);
            size = done;
            if (done == 0)
                throw Error(
                    "it was saved both compressed and as safetensors, which torch cannot load either");
            const std::vector<std::byte> zeros(zipOverhead);
            while (done < bytes)
                put(zeros.data(), std::min(zipOverhead, bytes - done));
        });
    }

    std::int64_t bytes;
    DecodedChunks decoded;
};

class UnpackedBytes final : public ByteSource {
public:
    UnpackedBytes(ByteSourcePtr packed, std::int64_t size, std::shared_ptr<const Room> room,
                  std::int64_t index)
        : ByteSource(packed->name(), size), m_packed(std::move(packed)), m_room(std::move(room)),
          m_index(index)
    {
    }

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override
    {
        std::int64_t known = 0;
        m_room->get(m_index, *m_packed, known, context)->read(offset, length, out, context);
    }

    ByteSourcePtr m_packed;
    std::shared_ptr<const Room> m_room;
    std::int64_t m_index;
};

class Chunk final : public Tensor {
public:
    Chunk(std::string_view name, DType dtype, StoredChunk place, std::shared_ptr<const Room> room,
          std::int64_t index)
        : Tensor(dtype, std::move(place.sizes)), m_name(name), m_offsets(std::move(place.offsets)),
          m_range(std::move(place.range)), m_room(std::move(room)), m_index(index)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        if (m_range.isCompressed)
            return std::nullopt;
        // Finding the values would cost requests for each chunk, and the kernel cannot copy them anyway.
        if (const ByteSource &file = *m_range.file->bytes(); needsNetwork(file))
            return file.fileRange(m_range.offset);
        const Tensor &values = stored({});
        return m_findings.empty() ? values.fileRange(first, count) : std::nullopt;
    }

private:
    TensorPtr fromZip(const ByteSourcePtr &bytes) const
    {
        Contents contents = pytorch::Archive(bytes).read();
        m_findings = std::move(contents.findings);
        return contents.tree->tensor;
    }

    TensorPtr open(const Context &context) const
    {
        if (m_range.isCompressed) {
            const ByteSourcePtr packed = bytesIn(m_range);
            m_room->get(m_index, *packed, m_unpackedBytes, context);
            return fromZip(std::make_shared<UnpackedBytes>(packed, m_unpackedBytes, m_room, m_index));
        }
        if (m_range.file->bytes()->readText(m_range.offset, 9).back() == '{')
            return m_range.file->findChunk(m_range.offset, m_name, m_offsets);
        return fromZip(bytesIn(m_range));
    }

    const Tensor &stored(const Context &context) const
    {
        const std::scoped_lock lock(m_mutex);
        if (m_stored)
            return *m_stored;
        try {
            const TensorPtr tensor = open(context);
            if (!tensor || tensor->dtype() != dtype() || tensor->shape() != shape())
                throw Error(fmt::format("it is not the {} that the metadata says, so the file may come from "
                                        "another save",
                                        describe(*this)));
            return *(m_stored = tensor);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(m_range.file->bytes()->name(),
                            fmt::format("a chunk of '{}': {}", m_name, error.what()));
        }
    }

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        stored(context).read(first, count, out, context);
        for (const Finding &finding : m_findings)
            context.tell({finding.diagnostic.severity, finding.diagnostic.kind,
                          fmt::format("a chunk in {}: {}", m_range.file->bytes()->name(),
                                      finding.diagnostic.message)});
    }

    std::string m_name;
    Shape m_offsets;
    StoredRange m_range;
    std::shared_ptr<const Room> m_room;
    std::int64_t m_index;
    mutable std::mutex m_mutex;
    mutable TensorPtr m_stored;
    /// These two are set before m_stored.
    mutable std::vector<Finding> m_findings;
    mutable std::int64_t m_unpackedBytes = 0;
};

} // namespace

TensorPtr DataFile::findChunk(std::int64_t start, const std::string &name, const Shape &offsets) const
{
    const std::scoped_lock lock(m_mutex);
    if (m_start < 0) {
        for (auto &[key, piece] :
             piecesIn(safetensors::read(subrange(m_bytes, start, m_bytes->size() - start, "its chunks"))))
            m_chunks[key] = std::move(piece);
        m_start = start;
    }
    const auto found = m_chunks.find(name);
    return start == m_start && found != m_chunks.end() && found->second.offsets == offsets
               ? found->second.tensor
               : nullptr;
}

std::vector<StoredPiece> lazyChunks(std::string_view name, DType dtype, std::vector<StoredChunk> chunks)
{
    std::int64_t largestPacked = 0;
    for (const auto &[range, offsets, sizes] : chunks) {
        const std::int64_t bytes = checkedMultiply(elementCount(sizes), elementBytes(dtype));
        if (range.isCompressed && bytes / maxCompression > range.length)
            throw Error(fmt::format("a chunk of {} cannot be compressed into {}", formatBytes(bytes),
                                    formatBytes(range.length)));
        largestPacked = std::max(largestPacked, range.isCompressed ? bytes : 0);
    }
    std::shared_ptr<const Room> room;
    if (largestPacked > 0)
        room = std::make_shared<Room>(std::string(name), std::ssize(chunks), largestPacked + zipOverhead);
    std::vector<StoredPiece> pieces;
    pieces.reserve(chunks.size());
    for (StoredChunk &chunk : chunks) {
        StoredPiece piece{chunk.offsets};
        piece.tensor = std::make_shared<Chunk>(name, dtype, std::move(chunk), room, std::ssize(pieces));
        pieces.push_back(std::move(piece));
    }
    return pieces;
}

Contents readValue(const StoredRange &range)
{
    const ByteSourcePtr stored = bytesIn(range);
    if (!range.isCompressed)
        return pytorch::Archive(stored).read();
    std::string bytes;
    const auto append = [&](const std::byte *piece, std::int64_t length) {
        if (length > maxValueBytes - std::ssize(bytes))
            throw Error("it is a compressed value over the limit of 256 MiB");
        bytes.append(reinterpret_cast<const char *>(piece), length);
    };
    orbax::decompress(*stored, orbax::Compression::Zstd, append, {});
    return pytorch::Archive(bytesInMemory(stored->name(), std::move(bytes))).read();
}

} // namespace tensorgraft::distributed
