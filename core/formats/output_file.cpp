#include "core/formats/output_file.h"

#include "core/base/parallel.h"
#include "core/io/file.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zlib.h>

#include <cerrno>
#include <fcntl.h>
#include <mutex>

namespace tensorgraft {
namespace {

struct Block {
    std::size_t placement;
    std::int64_t first;
    std::int64_t count;
    std::uint32_t crc = 0;
};

std::vector<Block> blocksOf(const std::vector<Placement> &placements)
{
    std::vector<Block> blocks;
    for (std::size_t i = 0; i < placements.size(); ++i) {
        const Tensor &tensor = *placements[i].tensor;
        // Sized as float32 at least, since a narrow output is often computed from wider elements.
        const std::int64_t step = blockBytes * 8 / std::max(bitsOf(tensor.dtype()), 32);
        for (std::int64_t first = 0; first < tensor.count(); first += step)
            blocks.push_back({i, first, std::min(step, tensor.count() - first)});
    }
    return blocks;
}

/// Evaluates a block, and says which tensor a warning or an error is about.
void evaluate(const Placement &placement, const Block &block, std::byte *out, const Context &context)
{
    Context named = context;
    named.onWarning = [&](const std::string &message) {
        context.warn(fmt::format("{}: {}", placement.key, message));
    };
    try {
        placement.tensor->read(block.first, block.count, out, named);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", placement.key, error.what()));
    }
}

} // namespace

OutputFile::OutputFile(std::string path, std::string shownPath, Context context)
    : m_path(std::move(path)), m_shownPath(std::move(shownPath)), m_context(std::move(context)),
      m_descriptor(::open(m_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666))
{
    if (!m_descriptor.isOpen())
        throwSystemError(m_shownPath, "create it");
}

void OutputFile::write(std::int64_t offset, std::string_view bytes)
{
    m_context.throwIfStopped();
    writeBytes(offset, bytes.data(), std::ssize(bytes));
}

std::vector<std::uint32_t> OutputFile::writeTensors(const std::vector<Placement> &placements,
                                                    Checksums checksums)
{
    std::vector<Block> blocks = blocksOf(placements);
    std::vector<Buffer> buffers(workerCount());
    std::mutex progressMutex;
    parallelFor(blocks.size(), [&](std::size_t index, std::size_t worker) {
        m_context.throwIfStopped();
        Block &block = blocks[index];
        const Placement &placement = placements[block.placement];
        const std::int64_t offset = placement.offset + bytesOf(placement.tensor->dtype(), block.first);
        const std::int64_t length = bytesOf(placement.tensor->dtype(), block.count);
        const std::optional<FileRange> range = checksums == Checksums::None
                                                   ? placement.tensor->fileRange(block.first, block.count)
                                                   : std::nullopt;
        if (!range || !copyInKernel(*range, offset, length)) {
            Buffer &buffer = buffers[worker];
            if (buffer.size() < length)
                buffer = Buffer(blockBytes);
            evaluate(placement, block, buffer.data(), m_context);
            if (checksums == Checksums::Crc32)
                block.crc = libdeflate_crc32(0, buffer.data(), length);
            writeBytes(offset, buffer.data(), length);
        }
        // Starts the disk now, so that little is left for sync().
        if (length >= 256 << 10)
            ::sync_file_range(m_descriptor.get(), offset, length, SYNC_FILE_RANGE_WRITE);
        const std::scoped_lock lock(progressMutex);
        m_context.progress(m_tensorBytesWritten += length, 0);
    });

    std::vector<std::uint32_t> crcs(checksums == Checksums::Crc32 ? placements.size() : 0);
    for (std::size_t i = 0; i < blocks.size() && !crcs.empty(); ++i) {
        const Block &block = blocks[i];
        const std::int64_t length = bytesOf(placements[block.placement].tensor->dtype(), block.count);
        std::uint32_t &crc = crcs[block.placement];
        crc =
            block.first == 0 ? block.crc : static_cast<std::uint32_t>(crc32_combine(crc, block.crc, length));
    }
    return crcs;
}

void OutputFile::sync()
{
    if (::fsync(m_descriptor.get()) != 0)
        throwSystemError(m_shownPath, "write it");
}

void OutputFile::writeBytes(std::int64_t offset, const void *bytes, std::int64_t length)
{
    for (std::int64_t done = 0; done < length;) {
        const ssize_t written = ::pwrite(m_descriptor.get(), static_cast<const char *>(bytes) + done,
                                         length - done, offset + done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            throwSystemError(m_shownPath, "write it");
    }
}

/// On any failure the caller reads and writes instead, which either works or names the right file.
bool OutputFile::copyInKernel(FileRange from, std::int64_t offset, std::int64_t length)
{
    off64_t in = from.offset;
    off64_t out = offset;
    while (out < offset + length) {
        if (::copy_file_range(from.file->descriptor(), &in, m_descriptor.get(), &out, offset + length - out,
                              0) <= 0)
            return false;
    }
    return true;
}

} // namespace tensorgraft
