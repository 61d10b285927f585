// The CRC-32 of a whole follows from those of its pieces. Each large read is summed by its own thread, while
// its bytes are in the cache; the test then reads only what no such piece covers.

#include "core/formats/containers/zip/checked_bytes.h"

#include "core/base/buffer.h"
#include "core/base/parallel.h"
#include "core/base/text.h"
#include "core/formats/containers/castagnoli.h"
#include "core/io/paths.h"

#include <fmt/core.h>
#include <libdeflate.h>
#include <zlib.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

namespace tensorgraft {
namespace {

/// Shorter reads, such as the runs of a transposition, are too many to keep track of.
constexpr std::int64_t leastPieceBytes = 64 << 10;
constexpr std::int64_t bufferBytes = 256 << 10;
/// What one thread of the test reads in one go.
constexpr std::int64_t taskBytes = 32 << 20;

struct Piece {
    std::int64_t offset = 0;
    std::int64_t length = 0;
    std::optional<std::uint32_t> crc;
};

std::mutex begunMutex;
/// The members of each BegunChecksums that lives.
std::set<std::set<ByteSourcePtr> *> begunLists;

class CheckedBytes final : public ByteSource, public std::enable_shared_from_this<CheckedBytes> {
public:
    CheckedBytes(ByteSourcePtr whole, std::int64_t offset, MemberChecksum member,
                 std::int64_t bytesBeforeTest)
        : ByteSource(whole->name(), member.size), m_whole(std::move(whole)), m_offset(offset),
          m_member(std::move(member)), m_bytesBeforeTest(bytesBeforeTest)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t offset) const override
    {
        // What the kernel cannot copy is read in any case.
        const std::optional<FileRange> range = m_whole->fileRange(m_offset + offset);
        return !range || needsNetwork(*range) ? range : FileRange();
    }

    void finish(const Context &context) const
    {
        test(context);
        if (m_verdict == Verdict::Damaged)
            m_member.tellFailure(name(), context);
    }

private:
    enum class Verdict { None, Intact, Damaged };

    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context &context) const override
    {
        m_whole->read(m_offset + offset, length, out, context);
        if (m_verdict == Verdict::None && length == size()) {
            judge(extended(0, out, length));
        } else if (m_verdict == Verdict::None) {
            if (coversLandmark(offset, length)) {
                const std::scoped_lock lock(begunMutex);
                for (std::set<ByteSourcePtr> *begun : begunLists)
                    begun->insert(shared_from_this());
            }
            if (length >= std::min(leastPieceBytes, size() / 2))
                keep({offset, length, extended(0, out, length)});
            if (m_bytesBeforeTest.fetch_sub(length) <= length)
                test(context);
        }
        if (m_verdict == Verdict::Damaged)
            m_member.tellFailure(name(), context);
    }

    /// A header or a trailer, as in NumPy's files, is read before any BegunChecksums lives.
    bool coversLandmark(std::int64_t offset, std::int64_t length) const
    {
        return std::ranges::any_of(std::array{std::int64_t{0}, size() / 2, size() - 1},
                                   [&](std::int64_t at) { return at >= offset && at < offset + length; });
    }

    std::uint32_t extended(std::uint32_t crc, const std::byte *bytes, std::int64_t length) const
    {
        return m_member.isCastagnoli ? extendCrc32c(crc, bytes, length)
                                     : libdeflate_crc32(crc, bytes, length);
    }

    std::uint32_t combined(std::uint32_t first, std::uint32_t second, std::int64_t length) const
    {
        return m_member.isCastagnoli ? combineCrc32c(first, second, length)
                                     : crc32_combine(first, second, length);
    }

    void judge(std::uint32_t crc) const
    {
        m_verdict = crc == m_member.crc ? Verdict::Intact : Verdict::Damaged;
    }

    /// Unless it overlaps another.
    void keep(const Piece &piece) const
    {
        const std::scoped_lock lock(m_mutex);
        const auto next = m_piecesByEnd.upper_bound(piece.offset);
        const std::int64_t end = piece.offset + piece.length;
        if (next == m_piecesByEnd.end() || next->second.offset >= end)
            m_piecesByEnd.emplace_hint(next, end, piece);
    }

    /// Those that were kept, and between them those that are yet to be summed.
    std::vector<Piece> allPieces() const
    {
        std::vector<Piece> pieces;
        const auto addGap = [&](std::int64_t begin, std::int64_t end) {
            for (; begin < end; begin += taskBytes)
                pieces.push_back({begin, std::min(taskBytes, end - begin)});
        };
        std::int64_t covered = 0;
        for (const auto &[end, piece] : m_piecesByEnd) {
            addGap(covered, piece.offset);
            pieces.push_back(piece);
            covered = end;
        }
        addGap(covered, size());
        return pieces;
    }

    void sum(Piece &piece, const Context &context) const
    {
        Buffer buffer(std::min(bufferBytes, piece.length));
        piece.crc = 0;
        for (std::int64_t done = 0; done < piece.length; done += bufferBytes) {
            context.throwIfStopped();
            const std::int64_t length = std::min(bufferBytes, piece.length - done);
            m_whole->read(m_offset + piece.offset + done, length, buffer.data(), context);
            piece.crc = extended(*piece.crc, buffer.data(), length);
        }
    }

    void test(const Context &context) const
    {
        const std::scoped_lock lock(m_mutex);
        if (m_verdict != Verdict::None)
            return;
        std::vector<Piece> pieces = allPieces();
        // A compressed stream is best read in order.
        const bool isShared = size() - summedBytes() > taskBytes && fileRange(0);
        parallelFor(
            pieces.size(),
            [&](std::size_t index, std::size_t /*worker*/) {
                if (!pieces[index].crc)
                    sum(pieces[index], context);
            },
            isShared ? workerCount() : 1);
        std::uint32_t crc = 0;
        for (const Piece &piece : pieces)
            crc = piece.offset == 0 ? *piece.crc : combined(crc, *piece.crc, piece.length);
        judge(crc);
        m_piecesByEnd.clear();
    }

    std::int64_t summedBytes() const
    {
        std::int64_t bytes = 0;
        for (const auto &[end, piece] : m_piecesByEnd)
            bytes += piece.length;
        return bytes;
    }

    ByteSourcePtr m_whole;
    std::int64_t m_offset;
    MemberChecksum m_member;
    mutable std::atomic<Verdict> m_verdict = Verdict::None;
    mutable std::atomic<std::int64_t> m_bytesBeforeTest;
    mutable std::mutex m_mutex;
    mutable std::map<std::int64_t, Piece> m_piecesByEnd;
};

} // namespace

void MemberChecksum::tellFailure(const std::string &file, const Context &context) const
{
    context.problem("checksum", fmt::format("the {} '{}' of {} does not match its checksum, so the file "
                                            "is damaged; download or save it again",
                                            noun, printable(name), file));
}

ByteSourcePtr checkedBytes(ByteSourcePtr whole, std::int64_t offset, MemberChecksum member,
                           std::int64_t bytesBeforeTest)
{
    return std::make_shared<CheckedBytes>(std::move(whole), offset, std::move(member), bytesBeforeTest);
}

BegunChecksums::BegunChecksums()
{
    const std::scoped_lock lock(begunMutex);
    begunLists.insert(&m_members);
}

BegunChecksums::~BegunChecksums()
{
    const std::scoped_lock lock(begunMutex);
    begunLists.erase(&m_members);
}

void BegunChecksums::finish(const Context &context) const
{
    std::unique_lock lock(begunMutex);
    const std::set<ByteSourcePtr> members = m_members;
    lock.unlock();
    for (const ByteSourcePtr &member : members)
        static_cast<const CheckedBytes &>(*member).finish(context);
}

} // namespace tensorgraft
