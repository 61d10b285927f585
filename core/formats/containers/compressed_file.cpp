#include "core/formats/containers/compressed_file.h"

#include "core/base/text.h"
#include "core/io/file.h"
#include "core/io/scratch_file.h"

#include <bzlib.h>
#include <fmt/core.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>

#include <cerrno>
#include <span>

namespace tensorgraft {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t headBytes = 4096;
constexpr std::int64_t stepBytes = 64 << 10;
constexpr std::int64_t mostInMemory = 16 << 20;
/// Four times what xz's highest preset needs.
constexpr std::uint64_t maxDictionaryBytes = 256 << 20;

/// One compressed stream.
class StreamDecoder {
public:
    enum class Status { Going, Ended, Failed };

    StreamDecoder() = default;
    StreamDecoder(const StreamDecoder &) = delete;
    StreamDecoder &operator=(const StreamDecoder &) = delete;
    virtual ~StreamDecoder() = default;

    /// Shortens both spans by what it has used of them.
    virtual Status step(std::span<char> &in, std::span<char> &out) = 0;

protected:
    static void requireStarted(bool isStarted)
    {
        if (!isStarted)
            throw std::bad_alloc();
    }

    /// zlib, bzip2 and liblzma name these fields alike.
    template <typename Stream, typename Run>
    static Status stepWith(Stream &stream, std::span<char> &in, std::span<char> &out, Run run, int going,
                           int ended)
    {
        stream.next_in = reinterpret_cast<decltype(stream.next_in)>(in.data());
        stream.avail_in = in.size();
        stream.next_out = reinterpret_cast<decltype(stream.next_out)>(out.data());
        stream.avail_out = out.size();
        const int status = run();
        in = in.last(stream.avail_in);
        out = out.last(stream.avail_out);
        return status == ended ? Status::Ended : status == going ? Status::Going : Status::Failed;
    }
};

class ZlibDecoder final : public StreamDecoder {
public:
    ZlibDecoder()
    {
        constexpr int eitherHeader = 32;
        requireStarted(inflateInit2(&m_stream, MAX_WBITS + eitherHeader) == Z_OK);
    }
    ~ZlibDecoder() override { inflateEnd(&m_stream); }

    Status step(std::span<char> &in, std::span<char> &out) override
    {
        return stepWith(
            m_stream, in, out, [&] { return inflate(&m_stream, Z_NO_FLUSH); }, Z_OK, Z_STREAM_END);
    }

private:
    z_stream m_stream{};
};

class Bzip2Decoder final : public StreamDecoder {
public:
    Bzip2Decoder() { requireStarted(BZ2_bzDecompressInit(&m_stream, 0, 0) == BZ_OK); }
    ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&m_stream); }

    Status step(std::span<char> &in, std::span<char> &out) override
    {
        return stepWith(m_stream, in, out, [&] { return BZ2_bzDecompress(&m_stream); }, BZ_OK, BZ_STREAM_END);
    }

private:
    bz_stream m_stream{};
};

class LzmaDecoder final : public StreamDecoder {
public:
    LzmaDecoder() { requireStarted(lzma_auto_decoder(&m_stream, maxDictionaryBytes, 0) == LZMA_OK); }
    ~LzmaDecoder() override { lzma_end(&m_stream); }

    Status step(std::span<char> &in, std::span<char> &out) override
    {
        return stepWith(
            m_stream, in, out, [&] { return lzma_code(&m_stream, LZMA_RUN); }, LZMA_OK, LZMA_STREAM_END);
    }

private:
    lzma_stream m_stream{};
};

class Lz4Decoder final : public StreamDecoder {
public:
    Lz4Decoder() { requireStarted(!LZ4F_isError(LZ4F_createDecompressionContext(&m_context, LZ4F_VERSION))); }
    ~Lz4Decoder() override { LZ4F_freeDecompressionContext(m_context); }

    Status step(std::span<char> &in, std::span<char> &out) override
    {
        std::size_t taken = in.size();
        std::size_t made = out.size();
        const std::size_t wanted = LZ4F_decompress(m_context, out.data(), &made, in.data(), &taken, nullptr);
        if (LZ4F_isError(wanted))
            return Status::Failed;
        in = in.subspan(taken);
        out = out.subspan(made);
        return wanted == 0 ? Status::Ended : Status::Going;
    }

private:
    LZ4F_dctx *m_context = nullptr;
};

std::unique_ptr<StreamDecoder> decoderFor(std::string_view head)
{
    const bool isZlib = head.size() >= 2 && head[0] == 0x78 && (0x7800 + std::uint8_t(head[1])) % 31 == 0;
    if (isZlib || head.starts_with("\x1f\x8b"))
        return std::make_unique<ZlibDecoder>();
    if (head.starts_with("BZh"))
        return std::make_unique<Bzip2Decoder>();
    if (head.starts_with("\xfd\x37zXZ") || head.starts_with("]\0\0"sv))
        return std::make_unique<LzmaDecoder>();
    if (head.starts_with("\x04\x22\x4d\x18"))
        return std::make_unique<Lz4Decoder>();
    return nullptr;
}

/// Hands on pieces for as long as `take` returns true. Streams may follow each other.
void decompress(const ByteSource &file, std::string_view head, const Context &context,
                const std::function<bool(std::string_view piece)> &take)
{
    using enum StreamDecoder::Status;
    std::unique_ptr<StreamDecoder> decoder = decoderFor(head);
    std::string input;
    std::string output(stepBytes, '\0');
    std::span<char> in;
    for (std::int64_t offset = 0; decoder;) {
        context.throwIfStopped();
        if (in.empty()) {
            input = file.readText(offset, std::min(stepBytes, file.size() - offset));
            offset += std::ssize(input);
            in = input;
        }
        std::span<char> out = output;
        const std::size_t offered = in.size();
        const StreamDecoder::Status status = decoder->step(in, out);
        const std::size_t made = output.size() - out.size();
        const bool isAllRead = in.empty() && offset == file.size();
        if (!take(std::string_view(output).substr(0, made)) || (status == Ended && isAllRead))
            return;
        if (status == Ended)
            decoder = decoderFor(head);
        else if (status == Failed || (made == 0 && in.size() == offered))
            break;
    }
    throw Error("it cannot be decompressed to its end, so the file is cut off or damaged");
}

void appendTo(const Descriptor &file, std::string_view bytes, std::string_view action)
{
    while (!bytes.empty()) {
        const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR)
            throwSystemError(scratchFolder(), action);
        bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
}

} // namespace

std::string decompressedHead(const ByteSource &file, std::string_view head)
{
    std::string start;
    if (!decoderFor(head))
        return start;
    try {
        decompress(file, head, {}, [&](std::string_view piece) {
            return std::ssize(start.append(piece.substr(0, headBytes - start.size()))) < headBytes;
        });
    } catch (const FileError &) {
        throw;
    } catch (const Error &) { // NOLINT(bugprone-empty-catch): what came before the damage tells the format
    }
    return start;
}

ByteSourcePtr decompressedFile(const ByteSource &file, std::string_view head, const Context &context)
{
    const std::string action = "unpack " + file.name() + " into this folder (TMPDIR names another)";
    const std::int64_t limit = (std::int64_t{1} << 30) + 1024 * file.size();
    std::string held;
    Descriptor scratch;
    std::int64_t size = 0;
    decompress(file, head, context, [&](std::string_view piece) {
        size += std::ssize(piece);
        if (size > limit)
            throw Error(
                fmt::format("it unpacks to more than {}, the limit for its size", formatBytes(limit)));
        held += piece;
        if (size > mostInMemory) {
            if (!scratch.isOpen())
                scratch = openScratchFile(action);
            appendTo(scratch, std::exchange(held, {}), action);
        }
        return true;
    });
    if (!scratch.isOpen())
        return bytesInMemory(file.name(), std::move(held));
    return std::make_shared<File>(std::move(scratch), FileStamp{.path = file.name(), .size = size});
}

} // namespace tensorgraft
