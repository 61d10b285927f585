#include "core/diff/rearrangement.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace tensorgraft {
namespace {

using Fingerprints = std::vector<std::uint64_t>;
using Indices = std::vector<std::int64_t>;

/// Bounds the memory, and the list of indices that would go into a recipe.
constexpr std::int64_t longestAxis = 1 << 19;

std::uint64_t mixed(double value, std::uint64_t place)
{
    std::uint64_t bits = std::bit_cast<std::uint64_t>(value) + place * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32U) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32U) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32U;
}

/// For each position along `axis`, a sum over its slice that depends on each value and its place in the
/// slice.
Fingerprints fingerprintsAlong(const Tensor &tensor, std::size_t axis, const Context &context)
{
    Fingerprints prints(tensor.shape()[axis]);
    const std::int64_t run = elementCount(tensor.shape(), axis + 1, tensor.rank());
    std::int64_t slabStart = 0;
    std::size_t position = 0;
    std::int64_t inRun = 0;
    for (ChunkReader chunk(tensor, context); chunk.next();) {
        for (const double value : chunk.doubles()) {
            prints[position] += mixed(value, slabStart + inRun);
            if (++inRun < run)
                continue;
            inRun = 0;
            if (++position == prints.size()) {
                position = 0;
                slabStart += run;
            }
        }
    }
    return prints;
}

/// Where in A each of B's fingerprints is. Equal ones keep their order.
std::optional<Indices> matchFingerprints(const Fingerprints &a, const Fingerprints &b)
{
    const auto sortedPositions = [](const Fingerprints &prints) {
        Indices positions(prints.size());
        std::iota(positions.begin(), positions.end(), 0);
        std::ranges::stable_sort(positions, {}, [&](std::int64_t position) { return prints[position]; });
        return positions;
    };
    const Indices inA = sortedPositions(a);
    const Indices inB = sortedPositions(b);
    Indices indices(a.size());
    for (std::size_t i = 0; i < a.size(); ++i) {
        if (a[inA[i]] != b[inB[i]])
            return std::nullopt;
        indices[inB[i]] = inA[i];
    }
    return indices;
}

/// An axis seen as (outer first second inner), with the middle two changing places.
struct Interleaving {
    std::int64_t outer;
    std::int64_t first;
    std::int64_t second;
    std::int64_t inner;

    std::int64_t sourceOf(std::int64_t position) const
    {
        const std::int64_t group = position / inner;
        const std::int64_t inBlock = group % (first * second);
        return (group - inBlock + inBlock % first * second + inBlock / first) * inner + position % inner;
    }
};

Indices divisorsOf(std::int64_t number)
{
    Indices divisors;
    for (std::int64_t divisor = 1; divisor <= number; ++divisor) {
        if (number % divisor == 0)
            divisors.push_back(divisor);
    }
    return divisors;
}

/// Tries the fingerprints, not the indices, which are not unique where slices repeat.
std::optional<Interleaving> findInterleaving(const Fingerprints &a, const Fingerprints &b,
                                             const Context &context)
{
    const std::int64_t size = std::ssize(a);
    const std::int64_t firstMoved = std::ranges::mismatch(a, b).in1 - a.begin();
    const auto holds = [&](const Interleaving &guess) {
        context.throwIfStopped();
        for (std::int64_t i = 0; i < size; ++i) {
            const std::int64_t position = (firstMoved + i) % size;
            if (b[position] != a[guess.sourceOf(position)])
                return false;
        }
        return true;
    };
    const Indices divisors = divisorsOf(size);
    for (const std::int64_t inner : divisors) {
        for (const std::int64_t first : divisors) {
            for (const std::int64_t second : divisors) {
                const std::int64_t block = first * second * inner;
                const Interleaving guess{size / block, first, second, inner};
                if (first > 1 && second > 1 && size % block == 0 && holds(guess))
                    return guess;
            }
        }
    }
    return std::nullopt;
}

std::string slicesAlong(std::size_t axis, std::size_t rank)
{
    return rank == 1 ? "elements" : rank > 2 ? fmt::format("axis {}", axis) : axis == 0 ? "rows" : "columns";
}

Rearrangement interleaved(const TensorPtr &tensor, std::size_t axis, const Interleaving &order)
{
    // The larger of the two that change places is left to the shape, so that the op suits other widths too.
    const std::int64_t smaller = std::min(order.first, order.second);
    const std::string named = smaller == 2 ? "two" : smaller == 3 ? "three" : "n";
    const std::string first = order.first < order.second ? named : "d";
    const std::string second = order.first < order.second ? "d" : named;
    const auto side = [&](const std::string &middle) {
        std::string text;
        for (std::size_t i = 0; i < tensor->rank(); ++i) {
            text += i > 0 ? " " : "";
            text += i == axis             ? fmt::format("({}{}{})", order.outer > 1 ? "h " : "", middle,
                                            order.inner > 1 ? " r" : "")
                    : tensor->rank() == 2 ? "c"
                                          : fmt::format("c{}", i);
        }
        return text;
    };
    const std::string pattern = side(first + " " + second) + " -> " + side(second + " " + first);

    Value::Map sizes;
    if (order.outer > 1)
        sizes.push_back({"h", order.outer});
    sizes.push_back({named, smaller});
    if (order.inner > 1)
        sizes.push_back({"r", order.inner});
    Value::Map arguments = {{"pattern", pattern}};
    arguments.insert(arguments.end(), sizes.begin(), sizes.end());

    const Shape &shape = tensor->shape();
    const Shape factors = {elementCount(shape, 0, axis) * order.outer, order.first, order.second,
                           order.inner * elementCount(shape, axis + 1, shape.size())};
    return {{.kind = Explanation::Kind::Reordered,
             .summary = fmt::format("{} reordered as {}", slicesAlong(axis, shape.size()), pattern),
             .details = {{"dim", axis}, {"pattern", pattern}, {"sizes", sizes}},
             .ops = {{"rearrange", arguments}}},
            reshaped(permuted(reshaped(tensor, factors), {0, 2, 1, 3}), shape)};
}

/// A few runs of neighbours read better as blocks than as a list of every position.
OpStep stepThatPicks(std::size_t axis, const Indices &indices)
{
    constexpr std::size_t mostBlocks = 8;
    Indices starts;
    for (std::size_t i = 0; i < indices.size(); ++i) {
        if (i == 0 || indices[i] != indices[i - 1] + 1)
            starts.push_back(indices[i]);
    }
    if (starts.size() > mostBlocks || 2 * starts.size() > indices.size())
        return {"select", Value::Map{{"dim", axis}, {"indices", Value::listOf(indices)}}};

    Indices bounds = starts;
    bounds.push_back(std::ssize(indices));
    std::ranges::sort(bounds);
    Indices order;
    Indices sizes;
    for (std::size_t block = 0; block < starts.size(); ++block) {
        order.push_back(std::ranges::find(bounds, starts[block]) - bounds.begin());
        sizes.push_back(bounds[block + 1] - bounds[block]);
    }
    OpStep step{"swap_blocks", Value::Map{{"order", Value::listOf(order)}, {"dim", axis}}};
    if (std::ranges::min(sizes) != std::ranges::max(sizes))
        step.arguments.set("sizes", Value::listOf(sizes));
    return step;
}

Rearrangement shuffled(const TensorPtr &tensor, std::size_t axis, const Indices &indices)
{
    std::int64_t moved = 0;
    for (std::size_t i = 0; i < indices.size(); ++i)
        moved += indices[i] != static_cast<std::int64_t>(i) ? 1 : 0;
    return {{.kind = Explanation::Kind::Reordered,
             .summary = fmt::format("{} reordered: {} of {} moved", slicesAlong(axis, tensor->rank()), moved,
                                    indices.size()),
             .details = {{"dim", axis}, {"moved", moved}},
             .ops = {stepThatPicks(axis, indices)}},
            selected(tensor, axis, indices)};
}

} // namespace

std::optional<Rearrangement> findRowOrder(const Tensor &a, const Tensor &b, const TensorPtr &original,
                                          const Context &context)
{
    for (std::size_t axis = 0; axis < a.rank(); ++axis) {
        if (a.shape()[axis] < 2 || a.shape()[axis] > longestAxis)
            continue;
        const Fingerprints inA = fingerprintsAlong(a, axis, context);
        const Fingerprints inB = fingerprintsAlong(b, axis, context);
        const auto indices = inA == inB ? std::nullopt : matchFingerprints(inA, inB);
        if (!indices)
            continue;
        const auto interleaving = findInterleaving(inA, inB, context);
        return interleaving ? interleaved(original, axis, *interleaving) : shuffled(original, axis, *indices);
    }
    return std::nullopt;
}

} // namespace tensorgraft
