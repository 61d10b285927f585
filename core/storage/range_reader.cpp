#include "core/storage/range_reader.h"

#include "core/base/error.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace tensorgraft {
namespace {

constexpr std::int64_t keptBytes = 48 << 20;
/// Longer reads are of tensors, which are read once, unless they take a whole file such as an index.
constexpr std::int64_t longestKeptRead = 1 << 20;
constexpr std::int64_t longestKeptFile = 16 << 20;
constexpr std::int64_t leastAhead = 512;
constexpr std::int64_t mostAhead = 4 << 20;
/// Statistics and diff go through a tensor in reads of up to this size.
constexpr std::int64_t longestSmallRead = 256 << 10;
/// Fetching a gap of this size is quicker than another request.
constexpr std::int64_t longestBridgedGap = 128 << 10;

struct Piece {
    enum class State { Fetching, Ready, Failed };

    const RangeReader *file = nullptr;
    std::int64_t start = 0;
    std::int64_t length = 0;
    /// How far the run of small reads that fetched it had come to look ahead.
    std::int64_t ahead = 0;
    State state = State::Fetching;
    /// Only for its fetcher, until it is ready.
    std::string bytes;

    bool covers(std::int64_t offset) const { return offset < start + length; }
};
using PiecePtr = std::shared_ptr<Piece>;

/// `before` is the last piece that starts before the offset, or null. The piece ends at `limit` at the
/// latest.
Piece pieceFor(std::int64_t offset, std::int64_t wanted, const Piece *before, std::int64_t limit)
{
    const bool follows = before && before->covers(offset - longestBridgedGap - 1);
    const std::int64_t ahead =
        wanted > longestSmallRead
            ? leastAhead
            : std::clamp(std::max(follows ? 2 * before->ahead : 0, wanted), leastAhead, mostAhead);
    return {.start = offset, .length = std::min(std::max(wanted, ahead), limit - offset), .ahead = ahead};
}

/// A file's pieces do not overlap.
class Pieces {
public:
    /// Never destroyed, since a file may be closed as the program ends.
    static Pieces &instance()
    {
        static auto *const pieces = new Pieces;
        return *pieces;
    }

    bool holds(const RangeReader *file, std::int64_t offset)
    {
        const std::scoped_lock lock(m_mutex);
        const auto &pieces = m_byFile[file];
        const auto after = pieces.upper_bound(offset);
        return after != pieces.begin() && (*std::prev(after)->second)->covers(offset);
    }

    /// A ready piece with the byte at `offset`; or else, with true, a new one that the caller must settle().
    std::pair<PiecePtr, bool> claim(const RangeReader *file, std::int64_t size, std::int64_t offset,
                                    std::int64_t wanted, const std::stop_token &stop)
    {
        std::unique_lock lock(m_mutex);
        for (;;) {
            const auto &pieces = m_byFile[file];
            const auto after = pieces.upper_bound(offset);
            PiecePtr piece = after == pieces.begin() ? nullptr : *std::prev(after)->second;
            if (!piece || !piece->covers(offset)) {
                piece = std::make_shared<Piece>(
                    pieceFor(offset, wanted, piece.get(), after == pieces.end() ? size : after->first));
                piece->file = file;
                add(piece);
                return {piece, true};
            }
            m_byAge.splice(m_byAge.end(), m_byAge, std::prev(after)->second);
            if (!m_settled.wait(lock, stop, [&] { return piece->state != Piece::State::Fetching; }))
                throw Cancelled();
            if (piece->state == Piece::State::Ready)
                return {piece, false};
        }
    }

    void settle(Piece &piece, Piece::State state)
    {
        const std::scoped_lock lock(m_mutex);
        piece.state = state;
        if (state == Piece::State::Failed)
            remove(piece);
        m_settled.notify_all();
    }

    void forget(const RangeReader *file)
    {
        const std::scoped_lock lock(m_mutex);
        const auto found = m_byFile.find(file);
        if (found == m_byFile.end())
            return;
        for (const auto &[start, piece] : found->second) {
            m_bytes -= (*piece)->length;
            m_byAge.erase(piece);
        }
        m_byFile.erase(found);
    }

private:
    void add(const PiecePtr &piece)
    {
        m_byFile[piece->file][piece->start] = m_byAge.insert(m_byAge.end(), piece);
        for (m_bytes += piece->length; m_bytes > keptBytes;)
            remove(*m_byAge.front());
    }

    /// It may be gone already.
    void remove(const Piece &piece)
    {
        auto &pieces = m_byFile[piece.file];
        const auto found = pieces.find(piece.start);
        if (found == pieces.end() || found->second->get() != &piece)
            return;
        m_bytes -= piece.length;
        m_byAge.erase(found->second);
        pieces.erase(found);
    }

    std::mutex m_mutex;
    std::condition_variable_any m_settled;
    std::list<PiecePtr> m_byAge;
    std::map<const RangeReader *, std::map<std::int64_t, std::list<PiecePtr>::iterator>> m_byFile;
    std::int64_t m_bytes = 0;
};

} // namespace

RangeReader::~RangeReader()
{
    Pieces::instance().forget(this);
}

bool RangeReader::holds(std::int64_t offset) const
{
    return Pieces::instance().holds(this, offset);
}

void RangeReader::read(std::int64_t offset, std::span<char> out, const Fetch &fetch,
                       const std::stop_token &stop) const
{
    Pieces &pieces = Pieces::instance();
    const bool isKept = std::ssize(out) <= (std::ssize(out) == m_size ? longestKeptFile : longestKeptRead);
    while (!out.empty()) {
        if (!isKept && !holds(offset))
            return fetch(offset, out);
        const auto [piece, isNew] =
            pieces.claim(this, m_size, offset, std::min(std::ssize(out), longestKeptFile), stop);
        if (isNew) {
            try {
                piece->bytes.resize(piece->length);
                fetch(offset, piece->bytes);
            } catch (...) {
                pieces.settle(*piece, Piece::State::Failed);
                throw;
            }
            pieces.settle(*piece, Piece::State::Ready);
        }
        const std::size_t copied = piece->bytes.copy(out.data(), out.size(), offset - piece->start);
        offset += static_cast<std::int64_t>(copied);
        out = out.subspan(copied);
    }
}

} // namespace tensorgraft
