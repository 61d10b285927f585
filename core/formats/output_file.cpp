#include "core/formats/output_file.h"

#include "core/base/parallel.h"
#include "core/formats/batches.h"
#include "core/io/aside.h"
#include "core/io/direct_writer.h"
#include "core/io/file.h"
#include "core/io/paths.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <fcntl.h>

namespace tensorgraft {
namespace {

/// For the blocks of all threads together. Ops may need as much again.
constexpr std::int64_t blockBudget = 128 << 20;
/// Beyond the cores, to compute while others wait for the disk.
constexpr std::size_t waitingThreads = 2;
/// A smaller file is better off in the page cache, and is flushed in no time.
constexpr std::int64_t largeFileBytes = 32 << 20;
/// How much may be on its way to the disk. It keeps the progress honest, and sync() short.
constexpr std::int64_t mostUnwrittenBytes = 64 << 20;

/// Evaluates a block, and says which tensor a warning or an error is about.
void evaluate(const TensorBlock &block, std::byte *out, const Context &context)
{
    const Placement &placement = *block.placement;
    Context named = context;
    named.onDiagnostic = [&](Diagnostic diagnostic) {
        diagnostic.key = placement.key;
        diagnostic.message.insert(0, placement.key + ": ");
        context.tell(diagnostic);
    };
    try {
        // Some formats put a tensor at any offset.
        if (block.offset() % std::clamp(bitsOf(placement.tensor->dtype()) / 8, 1, 8) == 0)
            placement.tensor->read(block.first, block.count, out, named);
        else
            std::memcpy(out, placement.tensor->read(block.first, block.count, named).data(), block.length());
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", placement.key, error.what()));
    }
}

/// `blockCrcs` holds, for each batch, one for each of its blocks.
std::vector<std::uint32_t> joinCrcs(const std::vector<Placement> &placements,
                                    const std::vector<Batch> &batches,
                                    const std::vector<std::vector<std::uint32_t>> &blockCrcs)
{
    std::vector<std::uint32_t> crcs(placements.size());
    for (std::size_t i = 0; i < batches.size(); ++i) {
        auto own = blockCrcs[i].begin();
        for (const TensorBlock &block : batches[i].blocks) {
            std::uint32_t &crc = crcs[block.placement - placements.data()];
            crc = block.first == 0 ? *own
                                   : static_cast<std::uint32_t>(crc32_combine(crc, *own, block.length()));
            ++own;
        }
    }
    return crcs;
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
    const std::size_t threads = workerCount() + waitingThreads;
    const std::vector<Batch> batches = batchesOf(placements, blockBudget / std::int64_t(threads));
    const std::int64_t end = batches.empty() ? 0 : batches.back().offset + batches.back().length;
    const auto cached = [this](std::int64_t offset, std::span<const std::byte> bytes) {
        writeBytes(offset, bytes.data(), std::ssize(bytes));
    };
    const auto direct = end >= largeFileBytes ? DirectWriter::open(m_path, end, cached) : nullptr;

    std::vector<PageBuffer> buffers(threads);
    std::vector<std::vector<std::uint32_t>> blockCrcs(batches.size());
    std::mutex progressMutex;
    const auto writeBatch = [&](std::size_t index, std::size_t worker) {
        m_context.throwIfStopped();
        const Batch &batch = batches[index];
        if (direct || checksums == Checksums::Crc32 || !copyInKernel(batch)) {
            const std::span<std::byte> bytes = buffers[worker].hold(batch.offset, batch.length);
            for (const TensorBlock &block : batch.blocks) {
                std::byte *out = bytes.data() + (block.offset() - batch.offset);
                evaluate(block, out, m_context);
                if (checksums == Checksums::Crc32)
                    blockCrcs[index].push_back(libdeflate_crc32(0, out, block.length()));
            }
            if (direct)
                direct->write(batch.offset, bytes, [this] { m_context.throwIfStopped(); });
            else
                cached(batch.offset, bytes);
        }
        if (!direct)
            writeBack(batch);
        const std::scoped_lock lock(progressMutex);
        m_context.progress(m_tensorBytesWritten += batch.length, 0);
    };
    parallelFor(batches.size(), writeBatch, threads);
    if (direct)
        direct->finish();
    return checksums == Checksums::Crc32 ? joinCrcs(placements, batches, blockCrcs)
                                         : std::vector<std::uint32_t>();
}

/// Starts the disk on this batch, and waits for it to finish an earlier range.
void OutputFile::writeBack(const Batch &batch)
{
    if (batch.length < 256 << 10)
        return;
    ::sync_file_range(m_descriptor.get(), batch.offset, batch.length, SYNC_FILE_RANGE_WRITE);
    // Waiting takes a disk's error away from fsync, so it must be reported here.
    if (batch.offset >= mostUnwrittenBytes &&
        ::sync_file_range(m_descriptor.get(), batch.offset - mostUnwrittenBytes, batch.length,
                          SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
        errno != ENOSYS && errno != EINVAL && errno != EPERM)
        throwSystemError(m_shownPath, "write it");
}

void OutputFile::sync()
{
    const bool isLarge = m_tensorBytesWritten >= largeFileBytes;
    if ((isLarge ? syncAside(m_descriptor, m_context.stop) : ::fsync(m_descriptor.get())) != 0)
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
bool OutputFile::copyInKernel(const Batch &batch)
{
    const TensorBlock &block = batch.blocks[0];
    const std::optional<FileRange> from = block.placement->tensor->fileRange(block.first, block.count);
    if (batch.blocks.size() > 1 || !from || !from->file || needsNetwork(*from))
        return false;
    off64_t in = from->offset;
    off64_t out = batch.offset;
    for (const off64_t end = out + batch.length; out < end;) {
        if (::copy_file_range(from->file->descriptor(), &in, m_descriptor.get(), &out, end - out, 0) <= 0)
            return false;
    }
    return true;
}

} // namespace tensorgraft
