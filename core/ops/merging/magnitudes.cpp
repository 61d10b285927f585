#include "core/ops/merging/magnitudes.h"

#include "core/base/parallel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace tensorgraft::merging {
namespace {

constexpr std::uint32_t halfMask = 0xffff;
using Histogram = std::vector<std::int64_t>;

std::uint32_t magnitudeOf(float value)
{
    return std::bit_cast<std::uint32_t>(value) & INT32_MAX;
}

/// The search for one model's threshold.
struct Search {
    std::size_t model = 0;
    /// Of the changes that have the magnitudes still in question, how many are to be kept, and how many
    /// there are.
    std::int64_t wanted = 0;
    std::int64_t candidates = 0;
    Threshold threshold;
    bool needsLowerBits = false;

    /// Returns the bin in which the kept changes end.
    std::uint32_t narrow(const Histogram &histogram)
    {
        std::uint32_t bin = halfMask;
        for (; bin > 0 && histogram[bin] < wanted; --bin)
            wanted -= histogram[bin];
        candidates = histogram[bin];
        return bin;
    }
};
using Searches = std::vector<Search *>;

/// Hands each search its model's changes in one tile.
template <typename Visit>
void readTile(const Merged &merged, std::int64_t index, const Searches &searches, const Context &context,
              Visit visit)
{
    const Range range = merged.tile(index);
    Scratch tiles(2, range.count);
    merged.readModel(0, range.first, tiles[0], context);
    for (std::size_t at = 0; at < searches.size(); ++at) {
        merged.readChange(searches[at]->model, range.first, tiles[0], tiles[1], context);
        visit(at, ConstFloats(tiles[1]));
    }
}

/// One for each search.
template <typename Count>
std::vector<Histogram> histogramsOf(const Merged &merged, const Searches &searches, const Context &context,
                                    Count count)
{
    std::vector<std::vector<Histogram>> byWorker(workerCount());
    merged.visitTiles(
        [&](std::int64_t index, std::size_t worker) {
            std::vector<Histogram> &own = byWorker[worker];
            while (own.size() < searches.size())
                own.emplace_back(halfMask + 1);
            readTile(merged, index, searches, context, [&](std::size_t at, ConstFloats changes) {
                count(*searches[at], changes, own[at].data());
            });
        },
        context);
    std::erase(byWorker, std::vector<Histogram>());
    for (std::size_t worker = 1; worker < byWorker.size(); ++worker) {
        for (std::size_t at = 0; at < searches.size(); ++at)
            std::ranges::transform(byWorker[0][at], byWorker[worker][at], byWorker[0][at].begin(),
                                   std::plus());
    }
    return std::move(byWorker[0]);
}

void findUpperBits(const Merged &merged, const Searches &searches, const Context &context)
{
    const auto histograms =
        histogramsOf(merged, searches, context, [](const Search &, ConstFloats changes, std::int64_t *bins) {
            Buffer coarse(2 * std::ssize(changes));
            coarseMagnitudes(changes, coarse.as<std::uint16_t>().data());
            for (const std::uint16_t bin : coarse.as<std::uint16_t>())
                ++bins[bin];
        });
    for (std::size_t at = 0; at < searches.size(); ++at) {
        const std::uint32_t bin = searches[at]->narrow(histograms[at]);
        searches[at]->threshold.least = bin / 2 << 16U;
        // The difference of two near bfloat16 values has none.
        searches[at]->needsLowerBits = bin % 2 != 0;
    }
}

void findLowerBits(const Merged &merged, const Searches &searches, const Context &context)
{
    const auto histograms = histogramsOf(
        merged, searches, context, [](const Search &search, ConstFloats changes, std::int64_t *bins) {
            for (const float change : changes) {
                if (const std::uint32_t lower = magnitudeOf(change) - search.threshold.least;
                    lower <= halfMask)
                    ++bins[lower];
            }
        });
    for (std::size_t at = 0; at < searches.size(); ++at)
        searches[at]->threshold.least |= searches[at]->narrow(histograms[at]);
}

void findEndsOfTies(const Merged &merged, const Searches &searches, const Context &context)
{
    std::vector<std::int64_t> ties(merged.tileCount() * searches.size());
    merged.visitTiles(
        [&](std::int64_t index, std::size_t /*worker*/) {
            readTile(merged, index, searches, context, [&](std::size_t at, ConstFloats changes) {
                const std::uint32_t least = searches[at]->threshold.least;
                ties[index * searches.size() + at] = countMagnitudes(changes, least, least);
            });
        },
        context);
    for (std::size_t at = 0; at < searches.size(); ++at) {
        Search &search = *searches[at];
        std::int64_t index = 0;
        for (; index + 1 < merged.tileCount() && ties[index * searches.size() + at] < search.wanted; ++index)
            search.wanted -= ties[index * searches.size() + at];
        readTile(merged, index, {&search}, context, [&](std::size_t, ConstFloats changes) {
            std::int64_t end = 0;
            for (; end < std::ssize(changes) && search.wanted > 0; ++end)
                search.wanted -= magnitudeOf(changes[end]) == search.threshold.least ? 1 : 0;
            search.threshold.tiesEnd = merged.tile(index).first + end;
        });
    }
}

} // namespace

void Threshold::apply(Floats values, std::int64_t first) const
{
    const std::int64_t withTies = std::clamp<std::int64_t>(tiesEnd - first, 0, std::ssize(values));
    zeroBelow(values.first(withTies), least);
    // A NaN is always kept, so that it is noticed.
    zeroBelow(values.subspan(withTies), std::min<std::uint32_t>(least + 1, 0x7f800000));
}

std::vector<Threshold> findThresholds(const Merged &merged, const std::vector<std::int64_t> &kept,
                                      const Context &context)
{
    // So many share each reading of the base, and their histograms fit the memory budget.
    constexpr std::size_t together = 2;
    std::vector<Search> all;
    all.reserve(kept.size());
    for (const std::int64_t wanted : kept)
        all.push_back({all.size() + 1, wanted, merged.count()});
    const auto step = [&](auto find, auto isNeeded) {
        Searches searches;
        for (Search &search : all) {
            if (search.wanted < search.candidates && isNeeded(search))
                searches.push_back(&search);
            if (searches.size() == together || (&search == &all.back() && !searches.empty()))
                find(merged, std::exchange(searches, {}), context);
        }
    };
    step(findUpperBits, [](const Search &) { return true; });
    step(findLowerBits, [](const Search &search) { return search.needsLowerBits; });
    // Zeros are the same whether they are kept or not.
    step(findEndsOfTies, [](const Search &search) { return search.threshold.least > 0; });

    std::vector<Threshold> thresholds;
    for (Search &search : all) {
        // A whole bin is kept, whose magnitudes all lie above its start.
        if (search.needsLowerBits && (search.threshold.least & halfMask) == 0)
            ++search.threshold.least;
        thresholds.push_back(search.threshold);
    }
    return thresholds;
}

void rankMagnitudes(ConstFloats values, std::size_t rowLength, Floats ranks)
{
    // A stable radix sort of magnitudes that carry their position.
    std::vector<std::uint64_t> sorted(rowLength);
    std::vector<std::uint64_t> spare(rowLength);
    for (std::size_t start = 0; start < values.size(); start += rowLength) {
        std::uint64_t anyBits = 0;
        for (std::size_t i = 0; i < rowLength; ++i)
            anyBits |= sorted[i] = std::uint64_t{magnitudeOf(values[start + i])} << 33U | i;
        for (unsigned shift = 32; shift < 64; shift += 8) {
            if ((anyBits >> shift & 0xffU) == 0)
                continue;
            std::array<std::uint32_t, 256> places = {};
            for (const std::uint64_t item : sorted)
                ++places[item >> shift & 0xffU];
            std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
            for (const std::uint64_t item : sorted)
                spare[places[item >> shift & 0xffU]++] = item;
            sorted.swap(spare);
        }
        for (std::size_t rank = 0; rank < rowLength; ++rank)
            ranks[start + static_cast<std::uint32_t>(sorted[rank])] = static_cast<float>(rank);
    }
}

} // namespace tensorgraft::merging
