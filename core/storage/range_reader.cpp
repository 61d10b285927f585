#include "core/storage/range_reader.h"

#include <algorithm>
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
    const RangeReader *file = nullptr;
    std::int64_t start = 0;
    std::string bytes;
    /// How far the run of small reads that fetched it had come to look ahead.
    std::int64_t ahead = 0;

    std::int64_t end() const { return start + std::ssize(bytes); }
};
using PiecePtr = std::shared_ptr<const Piece>;

class Pieces {
public:
    /// Never destroyed, since a file may be closed as the program ends.
    static Pieces &instance()
    {
        static auto *const pieces = new Pieces;
        return *pieces;
    }

    /// The last piece that starts at or before the offset, or null; and where the next one starts.
    std::pair<PiecePtr, std::int64_t> around(const RangeReader *file, std::int64_t offset)
    {
        const std::scoped_lock lock(m_mutex);
        auto &pieces = m_byFile[file];
        const auto after = pieces.upper_bound(offset);
        const std::int64_t next = after == pieces.end() ? INT64_MAX : after->first;
        if (after == pieces.begin())
            return {nullptr, next};
        m_byAge.splice(m_byAge.end(), m_byAge, std::prev(after)->second);
        return {m_byAge.back(), next};
    }

    void add(const PiecePtr &piece)
    {
        const std::scoped_lock lock(m_mutex);
        auto &pieces = m_byFile[piece->file];
        if (pieces.contains(piece->start))
            return;
        pieces[piece->start] = m_byAge.insert(m_byAge.end(), piece);
        for (m_bytes += std::ssize(piece->bytes); m_bytes > keptBytes; m_byAge.pop_front()) {
            const Piece &oldest = *m_byAge.front();
            m_bytes -= std::ssize(oldest.bytes);
            m_byFile[oldest.file].erase(oldest.start);
        }
    }

    void forget(const RangeReader *file)
    {
        const std::scoped_lock lock(m_mutex);
        const auto found = m_byFile.find(file);
        if (found == m_byFile.end())
            return;
        for (const auto &[start, piece] : found->second) {
            m_bytes -= std::ssize((*piece)->bytes);
            m_byAge.erase(piece);
        }
        m_byFile.erase(found);
    }

private:
    std::mutex m_mutex;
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
    const PiecePtr piece = Pieces::instance().around(this, offset).first;
    return piece && offset < piece->end();
}

void RangeReader::read(std::int64_t offset, std::span<char> out, const Fetch &fetch) const
{
    const bool isKept = std::ssize(out) <= (std::ssize(out) == m_size ? longestKeptFile : longestKeptRead);
    while (!out.empty()) {
        auto [piece, next] = Pieces::instance().around(this, offset);
        if (!piece || piece->end() <= offset) {
            if (!isKept)
                return fetch(offset, out);
            const std::int64_t wanted = std::ssize(out);
            const bool follows = piece && offset - piece->end() <= longestBridgedGap;
            const std::int64_t ahead =
                wanted > longestSmallRead
                    ? leastAhead
                    : std::clamp(std::max(follows ? 2 * piece->ahead : 0, wanted), leastAhead, mostAhead);
            const std::int64_t length = std::max(wanted, std::min(ahead, std::min(next, m_size) - offset));
            auto fetched = std::make_shared<Piece>(Piece{this, offset, std::string(length, '\0'), ahead});
            fetch(offset, fetched->bytes);
            piece = std::move(fetched);
            Pieces::instance().add(piece);
        }
        const std::size_t copied = piece->bytes.copy(out.data(), out.size(), offset - piece->start);
        offset += static_cast<std::int64_t>(copied);
        out = out.subspan(copied);
    }
}

} // namespace tensorgraft
