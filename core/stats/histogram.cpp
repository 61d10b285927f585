#include "core/stats/histogram.h"

#include "core/stats/chunk_reader.h"
#include "core/stats/pieces.h"

namespace tensorgraft {
namespace {

struct Bins {
    std::vector<std::int64_t> counts;

    Bins &operator+=(const Bins &other)
    {
        std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
        return *this;
    }
};

} // namespace

std::vector<std::int64_t> histogramOf(const Tensor &tensor, double low, double high, std::size_t bins,
                                      const Context &context)
{
    // Halved, so that the width of the widest range is finite.
    const double halfWidth = high / 2 - low / 2;
    const auto binCount = static_cast<double>(bins);
    Bins result;
    measureInPieces<Bins>(
        {{tensor.count(), tensor.bytes()}}, context,
        [&](std::size_t /*item*/, std::int64_t first, std::int64_t count) {
            Bins piece{std::vector<std::int64_t>(bins)};
            for (ChunkReader chunk(tensor, first, count, context); chunk.next();) {
                for (const double value : chunk.doubles()) {
                    const double place = (value / 2 - low / 2) / halfWidth * binCount;
                    if (place >= 0 && value <= high)
                        ++piece.counts[static_cast<std::int64_t>(std::min(place, binCount - 1))];
                }
            }
            return piece;
        },
        [&](std::size_t /*item*/, Bins total) { result = std::move(total); });
    return result.counts;
}

} // namespace tensorgraft
