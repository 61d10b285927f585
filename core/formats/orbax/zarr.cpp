#include "core/formats/orbax/zarr.h"

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/formats/containers/chunks/chunked_tensor.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace tensorgraft::orbax {
namespace {

constexpr std::int64_t maxChunksInShard = 1 << 20;
/// A chunk that overhangs its array is still decompressed whole.
constexpr std::int64_t maxOverhangBytes = std::int64_t{1} << 30;

TensorPtr fillOf(const ZarrLayout &layout)
{
    const Value &fill = layout.fill;
    if (fill.isNull() || fill == Value(false) || fill == Value(Value::List{0, 0}) ||
        (fill == Value(0) && !std::signbit(fill.asNumber()))) {
        constexpr std::array<std::byte, 16> zero{};
        return broadcast(tensorInMemory(layout.dtype, {}, zero.data()), layout.chunkShape);
    }
    if (fill.isInteger() && isInteger(layout.dtype)) {
        const std::int64_t bits = fill.asInteger();
        return broadcast(tensorInMemory(layout.dtype, {}, &bits), layout.chunkShape);
    }
    const Value number = fill == Value("NaN")         ? std::nan("")
                         : fill == Value("Infinity")  ? HUGE_VAL
                         : fill == Value("-Infinity") ? -HUGE_VAL
                         : fill == Value(true)        ? 1
                                                      : fill;
    if (!number.isNumber() || !(isFloating(layout.dtype) || layout.dtype == DType::Bool))
        throw Error(fmt::format("it is absent, and the fill value {} cannot be read", describe(fill)));
    return constantTensor(layout.dtype, layout.chunkShape, number.asNumber());
}

class ChunkReader {
public:
    ChunkReader(Store store, std::string folder, ZarrLayout layout)
        : m_store(std::move(store)), m_folder(std::move(folder)), m_layout(std::move(layout)),
          m_fileGrid(chunkGrid(m_layout.shape, m_layout.fileShape)),
          m_chunksInFile(chunkGrid(m_layout.fileShape, m_layout.chunkShape)),
          m_decoded(m_folder, m_layout.dtype, m_layout.shape, m_layout.chunkShape)
    {
        const std::int64_t count = elementCount(m_layout.shape);
        if (count > 0 && checkedMultiply(elementCount(m_chunksInFile), elementCount(m_layout.chunkShape)) !=
                             elementCount(m_layout.fileShape))
            throw Error("its chunks do not divide its shards");
        if (elementCount(m_chunksInFile) > maxChunksInShard)
            throw Error(fmt::format("its shards hold more than {} chunks", maxChunksInShard));
        if (count > 0 &&
            bytesOf(m_layout.dtype, std::max<std::int64_t>(elementCount(m_layout.chunkShape) - count, 0)) >
                maxOverhangBytes)
            throw Error("its chunks are more than 1 GiB larger than the array");
    }

    TensorPtr load(const Shape &position, std::int64_t index, const Context &context) const
    {
        Shape filePosition(position.size());
        std::int64_t fileIndex = 0;
        std::int64_t indexInFile = 0;
        for (std::size_t axis = 0; axis < position.size(); ++axis) {
            filePosition[axis] = position[axis] / m_chunksInFile[axis];
            fileIndex = fileIndex * m_fileGrid[axis] + filePosition[axis];
            indexInFile = indexInFile * m_chunksInFile[axis] + position[axis] % m_chunksInFile[axis];
        }
        const std::string path = m_folder + m_layout.fileName(filePosition);
        ByteSourcePtr bytes = m_store(path);
        const std::string file = bytes ? bytes->name() : m_folder;
        try {
            if (bytes && m_layout.sharding)
                bytes = chunkOfShard(bytes, fileIndex, indexInFile, context);
            return bytes ? elementsOf(decoded(bytes, index, context)) : fillOf(m_layout);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw FileError(file, fmt::format("the chunk '{}': {}", printable(path), error.what()));
        }
    }

private:
    /// Null for a chunk that was never written.
    ByteSourcePtr chunkOfShard(const ByteSourcePtr &shard, std::int64_t fileIndex, std::int64_t indexInFile,
                               const Context &context) const
    {
        const std::shared_ptr<const Buffer> index = m_shardIndices.get(fileIndex, [&] {
            const std::int64_t tableBytes = 16 * elementCount(m_chunksInFile);
            const std::int64_t size = tableBytes + (m_layout.sharding->hasChecksum ? 4 : 0);
            const std::int64_t offset =
                m_layout.sharding->isIndexAtEnd ? std::max<std::int64_t>(shard->size() - size, 0) : 0;
            ByteSourcePtr table = subrange(shard, offset, size, "the index of a shard");
            if (m_layout.sharding->hasChecksum)
                table = withoutChecksum(table, context);
            Buffer entries(tableBytes);
            table->read(0, tableBytes, entries.data());
            return entries;
        });
        const std::span<const std::int64_t> entry = index->as<std::int64_t>().subspan(2 * indexInFile, 2);
        return entry[0] == -1 && entry[1] == -1 ? nullptr : subrange(shard, entry[0], entry[1], "a chunk");
    }

    ByteSourcePtr decoded(const ByteSourcePtr &stored, std::int64_t index, const Context &context) const
    {
        if (m_layout.compression == Compression::None && !m_layout.hasChecksum)
            return stored;
        return m_decoded.get(index, [&](const DecodedChunks::Sink &sink) {
            decompress(*(m_layout.hasChecksum ? withoutChecksum(stored, context) : stored),
                       m_layout.compression, sink, context);
        });
    }

    TensorPtr elementsOf(const ByteSourcePtr &bytes) const
    {
        Shape storedShape;
        std::vector<std::size_t> inverse(m_layout.axisOrder.size());
        for (const std::size_t axis : m_layout.axisOrder) {
            inverse[axis] = storedShape.size();
            storedShape.push_back(m_layout.chunkShape[axis]);
        }
        const std::int64_t expected = bytesOf(m_layout.dtype, elementCount(storedShape));
        if (bytes->size() != expected)
            throw Error(
                fmt::format("it has {} of {} bytes, so it is cut off or damaged", bytes->size(), expected));
        return permuted(rawTensor(bytes, 0, m_layout.dtype, storedShape, "a chunk", m_layout.byteOrder),
                        inverse);
    }

    Store m_store;
    std::string m_folder;
    ZarrLayout m_layout;
    Shape m_fileGrid;
    Shape m_chunksInFile;
    DecodedChunks m_decoded;
    BlockCache m_shardIndices;
};

} // namespace

TensorPtr zarrTensor(Store store, std::string folder, ZarrLayout layout)
{
    if (!layout.obstacle.empty()) {
        return shapeOnlyTensor(
            DType::Opaque, layout.shape,
            fmt::format("values stored as {} can be listed, but not decoded", printable(layout.obstacle)),
            layout.obstacle);
    }
    const auto reader = std::make_shared<const ChunkReader>(std::move(store), std::move(folder), layout);
    return chunkedTensor(layout.dtype, std::move(layout.shape), std::move(layout.chunkShape),
                         std::bind_front(&ChunkReader::load, reader));
}

std::string firstAbsentChunk(const Store &store, const std::string &folder, const ZarrLayout &layout,
                             const Context &context)
{
    const Shape grid = chunkGrid(layout.shape, layout.fileShape);
    const Strides strides = rowMajorStrides(grid);
    Shape position(grid.size());
    for (std::int64_t index = 0, count = elementCount(grid); index < count; ++index) {
        context.throwIfStopped();
        for (std::size_t axis = 0; axis < grid.size(); ++axis)
            position[axis] = index / strides[axis] % grid[axis];
        if (std::string path = folder + layout.fileName(position); !store(path))
            return path;
    }
    return {};
}

} // namespace tensorgraft::orbax
