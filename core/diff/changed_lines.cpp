#include "core/diff/changed_lines.h"

#include "core/stats/chunk_reader.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

namespace tensorgraft {
namespace {

/// Each takes a byte.
constexpr std::int64_t mostColumns = 1 << 22;
/// Up to this size, reading all costs no more than a sample.
constexpr std::int64_t mostUnsampled = 1 << 15;

void addLine(ChangedLines &lines, std::int64_t line)
{
    ++lines.count;
    if (!lines.ranges.empty() && lines.ranges.back().second == line)
        ++lines.ranges.back().second;
    else if (lines.ranges.size() < ChangedLines::mostRanges)
        lines.ranges.emplace_back(line, line + 1);
}

bool rowDiffers(const Tensor &a, const Tensor &b, std::int64_t row, const Context &context)
{
    const std::int64_t width = a.shape()[1];
    ChunkReader chunkA(a, row * width, width, context, ChunkReader::Pace::Cautious);
    ChunkReader chunkB(b, row * width, width, context, ChunkReader::Pace::Cautious);
    while (chunkA.next() && chunkB.next()) {
        if (!chunkA.hasSameBytes(chunkB))
            return true;
    }
    return false;
}

/// Tries a row from each stretch. If half of the rows are the same, one of those nearly always is.
bool mayHaveSameRows(const Tensor &a, const Tensor &b, const Context &context)
{
    const std::int64_t height = a.shape()[0];
    const std::int64_t stretches = std::min<std::int64_t>(height, 20);
    // Even steps would keep missing every second row.
    std::minstd_rand random(height);
    for (std::int64_t stretch = 0; stretch < stretches; ++stretch) {
        const std::int64_t start = stretch * height / stretches;
        const std::int64_t length = (stretch + 1) * height / stretches - start;
        if (!rowDiffers(a, b, start + static_cast<std::int64_t>(random()) % length, context))
            return true;
    }
    return false;
}

template <typename Bits>
std::int64_t markDiffering(const std::byte *a, const std::byte *b, std::span<std::uint8_t> marks)
{
    const auto *as = reinterpret_cast<const Bits *>(a);
    const auto *bs = reinterpret_cast<const Bits *>(b);
    std::int64_t fresh = 0;
    for (std::size_t i = 0; i < marks.size(); ++i) {
        const std::uint8_t mark = marks[i] | static_cast<std::uint8_t>(as[i] != bs[i]);
        fresh += mark - marks[i];
        marks[i] = mark;
    }
    return fresh;
}

} // namespace

std::optional<ChangedLines> findChangedLines(const Tensor &a, const Tensor &b, const Context &context)
{
    const std::int64_t height = a.shape()[0];
    const std::int64_t width = a.shape()[1];
    const std::int64_t size = bytesOf(a.dtype(), 1);
    const auto mark = size == 1   ? markDiffering<std::uint8_t>
                      : size == 2 ? markDiffering<std::uint16_t>
                      : size == 4 ? markDiffering<std::uint32_t>
                                  : markDiffering<std::uint64_t>;
    bool mayBeRows = a.count() <= mostUnsampled || mayHaveSameRows(a, b, context);
    bool mayBeColumns = width <= mostColumns;
    ChangedLines rows;
    std::int64_t lastRow = -1;
    std::vector<std::uint8_t> marks(mayBeColumns ? width : 0);
    std::int64_t marked = 0;

    ChunkReader chunkA(a, context, ChunkReader::Pace::Cautious);
    ChunkReader chunkB(b, context, ChunkReader::Pace::Cautious);
    for (std::int64_t start = 0; chunkA.next() && chunkB.next(); start += chunkA.length()) {
        for (std::int64_t at = 0, length = 0; at < chunkA.length(); at += length) {
            const auto [row, column] = std::div(start + at, width);
            length = std::min(chunkA.length() - at, width - column);
            const std::byte *pieceA = chunkA.bytes().data() + at * size;
            const std::byte *pieceB = chunkB.bytes().data() + at * size;
            if (std::memcmp(pieceA, pieceB, length * size) == 0)
                continue;
            if (std::exchange(lastRow, row) != row)
                addLine(rows, row);
            if (mayBeColumns)
                marked += mark(pieceA, pieceB, std::span(marks).subspan(column, length));
            mayBeRows = mayBeRows && 2 * rows.count <= height;
            mayBeColumns = mayBeColumns && 2 * marked <= width;
            if (!mayBeRows && !mayBeColumns)
                return std::nullopt;
        }
    }
    if (rows.count == 0)
        return std::nullopt;
    if (mayBeRows && (!mayBeColumns || rows.count <= marked))
        return rows;
    ChangedLines columns{.areRows = false};
    for (std::int64_t column = 0; column < width; ++column) {
        if (marks[column] != 0)
            addLine(columns, column);
    }
    return columns;
}

} // namespace tensorgraft
