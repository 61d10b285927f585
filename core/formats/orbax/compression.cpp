#include "core/formats/orbax/compression.h"

#include "core/formats/containers/castagnoli.h"
#include "core/formats/containers/field_reader.h"

#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

namespace tensorgraft::orbax {
namespace {

constexpr std::int64_t pieceBytes = 256 << 10;

void forEachPiece(const ByteSource &bytes, const DecodedChunks::Sink &visit, const Context &context)
{
    Buffer piece(std::min(pieceBytes, bytes.size()));
    for (std::int64_t at = 0; at < bytes.size(); at += pieceBytes) {
        context.throwIfStopped();
        const std::int64_t length = std::min(pieceBytes, bytes.size() - at);
        bytes.read(at, length, piece.data(), context);
        visit(piece.data(), length);
    }
}

/// Both return whether the stream came to its end.
bool decompressZstd(const ByteSource &bytes, const DecodedChunks::Sink &sink, const Context &context)
{
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!stream)
        throw std::bad_alloc();
    Buffer decoded(pieceBytes);
    std::size_t awaited = 1;
    const auto feed = [&](const std::byte *piece, std::int64_t length) {
        ZSTD_inBuffer in{piece, static_cast<std::size_t>(length), 0};
        for (bool isFull = false; in.pos < in.size || (isFull && awaited != 0);) {
            context.throwIfStopped();
            ZSTD_outBuffer out{decoded.data(), pieceBytes, 0};
            awaited = ZSTD_decompressStream(stream.get(), &out, &in);
            if (ZSTD_isError(awaited))
                throw Error(fmt::format("its zstd data is damaged: {}", ZSTD_getErrorName(awaited)));
            sink(decoded.data(), static_cast<std::int64_t>(out.pos));
            isFull = out.pos == out.size;
        }
    };
    forEachPiece(bytes, feed, context);
    return awaited == 0;
}

bool decompressDeflate(const ByteSource &bytes, const DecodedChunks::Sink &sink, const Context &context)
{
    constexpr int eitherHeader = 32;
    z_stream stream{};
    if (inflateInit2(&stream, MAX_WBITS + eitherHeader) != Z_OK)
        throw std::bad_alloc();
    const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
    Buffer decoded(pieceBytes);
    int status = Z_OK;
    const auto feed = [&](const std::byte *piece, std::int64_t length) {
        stream.next_in = reinterpret_cast<const Bytef *>(piece);
        stream.avail_in = length;
        while (stream.avail_in > 0 || (stream.avail_out == 0 && status != Z_STREAM_END)) {
            if (status == Z_STREAM_END)
                inflateReset(&stream);
            stream.next_out = reinterpret_cast<Bytef *>(decoded.data());
            stream.avail_out = pieceBytes;
            status = inflate(&stream, Z_NO_FLUSH);
            if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
                throw Error(
                    fmt::format("its gzip data is damaged: {}", stream.msg ? stream.msg : zError(status)));
            sink(decoded.data(), pieceBytes - stream.avail_out);
        }
    };
    forEachPiece(bytes, feed, context);
    return status == Z_STREAM_END;
}

} // namespace

void decompress(const ByteSource &bytes, Compression compression, const DecodedChunks::Sink &sink,
                const Context &context)
{
    if (compression == Compression::None)
        forEachPiece(bytes, sink, context);
    else if (!(compression == Compression::Zstd ? decompressZstd : decompressDeflate)(bytes, sink, context))
        throw Error("its compressed data is cut off");
}

std::uint32_t crc32c(const ByteSource &bytes, const Context &context)
{
    std::uint32_t crc = 0;
    const auto add = [&](const std::byte *piece, std::int64_t length) {
        crc = extendCrc32c(crc, piece, length);
    };
    forEachPiece(bytes, add, context);
    return crc;
}

ByteSourcePtr withoutChecksum(const ByteSourcePtr &bytes, const Context &context)
{
    FieldReader end(subrange(bytes, std::max<std::int64_t>(bytes->size() - 4, 0), 4, "a checksum"));
    ByteSourcePtr body = subrange(bytes, 0, bytes->size() - 4, "data");
    if (crc32c(*body, context) != end.number<std::uint32_t>())
        throw Error("its checksum is wrong, so it is cut off or damaged");
    return body;
}

} // namespace tensorgraft::orbax
