#include "core/io/direct_writer.h"

#include <algorithm>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

namespace tensorgraft {
namespace {

/// A direct write waits for the disk, which only a large one is worth.
constexpr std::int64_t leastDirectBytes = 256 << 10;
/// Keeps a cancelled run from waiting for long writes.
constexpr std::int64_t mostPieceBytes = 6 << 20;
/// Where headers lie between the ranges, no end is ever met.
constexpr std::size_t mostLooseEnds = 256;

} // namespace

std::unique_ptr<DirectWriter> DirectWriter::open(const std::string &path, std::int64_t size,
                                                 CachedWrite cached)
{
    Descriptor descriptor(::open(path.c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC));
    struct statfs system{};
    // These two keep cached and direct writes to one file apart. Others compress, or copy on the server.
    if (!descriptor.isOpen() || ::fstatfs(descriptor.get(), &system) != 0 ||
        (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC))
        return nullptr;
    // Writes into reserved space run side by side; those that extend a file wait for each other.
    if (::fallocate(descriptor.get(), 0, 0, size) != 0)
        return nullptr;
    return std::make_unique<DirectWriter>(std::move(descriptor), std::move(cached));
}

DirectWriter::DirectWriter(Descriptor descriptor, CachedWrite cached)
    : m_descriptor(std::move(descriptor)), m_cached(std::move(cached))
{
}

void DirectWriter::write(std::int64_t offset, std::span<std::byte> bytes,
                         const std::function<void()> &betweenPieces)
{
    if (std::ssize(bytes) < leastDirectBytes) {
        m_cached(offset, bytes);
        return;
    }
    std::int64_t begin = offset;
    std::int64_t end = offset + std::ssize(bytes);
    if (const std::int64_t ragged = (pageBytes - begin % pageBytes) % pageBytes; ragged > 0) {
        const std::vector<std::byte> before = meetAt(begin, begin, bytes.first(ragged));
        std::ranges::copy(before, bytes.data() - before.size());
        begin += before.empty() ? ragged : -std::ssize(before);
    }
    if (const std::int64_t ragged = end % pageBytes; ragged > 0) {
        const std::vector<std::byte> after = meetAt(end, end - ragged, bytes.last(ragged));
        std::ranges::copy(after, bytes.data() + bytes.size());
        end += after.empty() ? -ragged : std::ssize(after);
    }
    for (std::int64_t at = begin; at < end; at += mostPieceBytes) {
        betweenPieces();
        const std::span piece(bytes.data() + (at - offset), std::min(mostPieceBytes, end - at));
        // On any failure the ordinary write either works or says why not.
        if (::pwrite(m_descriptor.get(), piece.data(), piece.size(), at) != std::ssize(piece))
            m_cached(at, piece);
    }
}

/// Returns the other range's part of the page at `seam`, or else leaves this one's for it.
std::vector<std::byte> DirectWriter::meetAt(std::int64_t seam, std::int64_t offset,
                                            std::span<const std::byte> end)
{
    std::unique_lock lock(m_mutex);
    if (auto other = m_looseEnds.extract(seam))
        return std::move(other.mapped().bytes);
    m_looseEnds[seam] = {offset, {end.begin(), end.end()}};
    if (m_looseEnds.size() > mostLooseEnds) {
        lock.unlock();
        finish();
    }
    return {};
}

void DirectWriter::finish()
{
    std::unique_lock lock(m_mutex);
    const auto ends = std::exchange(m_looseEnds, {});
    lock.unlock();
    for (const auto &[seam, end] : ends)
        m_cached(end.offset, end.bytes);
}

} // namespace tensorgraft
