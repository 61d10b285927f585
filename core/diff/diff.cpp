#include "core/diff/diff.h"

#include "core/base/text.h"
#include "core/diff/movement.h"
#include "core/diff/renames.h"
#include "core/stats/chunk_reader.h"
#include "core/stats/pieces.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft {
namespace {

bool hasValues(const Tensor &tensor)
{
    return tensor.hasData() && tensor.dtype() != DType::Opaque;
}

/// The status where the headers settle it.
std::optional<DiffStatus> statusWithoutReading(const TensorPair &pair)
{
    if (!pair.failure.empty())
        return DiffStatus::Unknown;
    if (!pair.a || !pair.b)
        return pair.a ? DiffStatus::OnlyA : DiffStatus::OnlyB;
    if (pair.a->shape() != pair.b->shape())
        return DiffStatus::OtherShape;
    if (!hasValues(*pair.a) || !hasValues(*pair.b))
        return DiffStatus::Unknown;
    const DType a = pair.a->dtype();
    const DType b = pair.b->dtype();
    const bool comparable = a == b || (isReal(a) && isReal(b)) || (isComplex(a) && isComplex(b));
    return comparable ? std::nullopt : std::optional(DiffStatus::Changed);
}

/// For packed dtypes, which have no numbers to measure.
Difference differenceInBytes(const Tensor &a, const Tensor &b, std::int64_t first, std::int64_t count,
                             const Context &context)
{
    ChunkReader chunkA(a, first, count, context);
    ChunkReader chunkB(b, first, count, context);
    while (chunkA.next() && chunkB.next()) {
        if (!chunkA.hasSameBytes(chunkB))
            return {.sameBits = false};
    }
    return {};
}

TensorDiff judge(const TensorPair &pair, const Difference &difference, const Tolerance &tolerance,
                 const Context &context)
{
    TensorDiff diff;
    if (const auto status = statusWithoutReading(pair)) {
        diff.status = *status;
    } else {
        if (holdsNumbers(*pair.a))
            diff.difference = difference;
        diff.status = difference.sameBits && pair.a->dtype() == pair.b->dtype() ? DiffStatus::Identical
                      : diff.difference && difference.isWithin(tolerance.atol)  ? DiffStatus::Close
                                                                                : DiffStatus::Changed;
    }
    if (diff.status != DiffStatus::Identical && pair.a && pair.b)
        diff.explanation = explain(pair.a, pair.b, context, diff.difference ? &difference : nullptr);
    if (diff.status == DiffStatus::Changed && diff.difference && !diff.explanation)
        diff.explanation = explainMovement(pair.a, pair.b, context);
    return diff;
}

void explainRenames(const TensorPairs &pairs, std::vector<TensorDiff> &diffs, const Context &context,
                    const DiffListener &listener)
{
    Tensors looseA(pairs.size());
    Tensors looseB(pairs.size());
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        if (!diffs[i].agrees() && (!diffs[i].explanation || diffs[i].explanation->isMovement())) {
            looseA[i] = pairs[i].a;
            looseB[i] = pairs[i].b;
        }
    }
    const std::vector<Rename> renames = findRenames(looseA, looseB, context);
    // A key that both gives and takes, as in a swap, tells where its own values went.
    for (const bool isGiver : {false, true}) {
        for (const Rename &rename : renames) {
            const std::string &from = pairs[rename.from].key;
            const std::string &to = pairs[rename.to].key;
            Explanation explanation{.summary = isGiver ? "renamed to " + to : "renamed from " + from,
                                    .details = {{"from", from}, {"to", to}}};
            explanation.append(
                {.summary = rename.cast.summary, .ops = rename.cast.ops, .exact = rename.cast.exact});
            explanation.kind = Explanation::Kind::Renamed;

            const std::size_t index = isGiver ? rename.from : rename.to;
            diffs[index].explanation = std::move(explanation);
            diffs[index].renamedFrom = rename.from;
            diffs[index].renamedTo = rename.to;
            if (listener)
                listener(index, diffs[index]);
        }
    }
}

} // namespace

std::string_view statusName(DiffStatus status)
{
    constexpr std::array<std::string_view, diffStatusCount> names = {
        "identical", "close", "unknown", "changed", "only_a", "only_b", "shape"};
    return names.at(static_cast<std::size_t>(status));
}

std::vector<TensorDiff> diffTensors(const TensorPairs &pairs, const Tolerance &tolerance,
                                    const Context &context, const DiffListener &listener)
{
    std::vector<Workload> workloads;
    for (const TensorPair &pair : pairs) {
        workloads.push_back(statusWithoutReading(pair)
                                ? Workload{}
                                : Workload{realParts(pair.a)->count(), pair.a->bytes() + pair.b->bytes()});
    }
    std::vector<TensorDiff> diffs(pairs.size());
    measureInPieces<Difference>(
        workloads, context,
        [&](std::size_t index, std::int64_t first, std::int64_t count) {
            const TensorPair &pair = pairs[index];
            return count == 0              ? Difference()
                   : holdsNumbers(*pair.a) ? differenceOf(*realParts(pair.a), *realParts(pair.b), first,
                                                          count, tolerance.rtol, context)
                                           : differenceInBytes(*pair.a, *pair.b, first, count, context);
        },
        [&](std::size_t index, const Difference &difference) {
            diffs[index] = judge(pairs[index], difference, tolerance, context);
            if (listener)
                listener(index, diffs[index]);
        });
    explainRenames(pairs, diffs, context, listener);
    return diffs;
}

std::optional<Mend> mendFor(const TensorPairs &pairs, std::size_t pair, const TensorDiff &diff)
{
    if (!diff.explanation)
        return std::nullopt;
    const bool isRename = diff.explanation->kind == Explanation::Kind::Renamed;
    const TensorPair &from = pairs[isRename ? diff.renamedFrom : pair];
    if (from.sources.empty() || (!isRename && diff.explanation->ops.empty()))
        return std::nullopt;
    return Mend{from.sources, from.rule, from.key, pairs[isRename ? diff.renamedTo : pair].key,
                diff.explanation->ops};
}

void DiffSummary::add(const TensorDiff &diff)
{
    ++counts.at(static_cast<std::size_t>(diff.status));
    if (diff.difference)
        difference = difference.value_or(Difference()) += *diff.difference;
}

std::int64_t DiffSummary::total() const
{
    return std::accumulate(counts.begin(), counts.end(), std::int64_t{0});
}

std::string DiffSummary::describe() const
{
    constexpr std::array<std::string_view, diffStatusCount> words = {
        "identical", "close", "unknown", "changed", "only in A", "only in B", "of another shape"};
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < diffStatusCount; ++i) {
        if (counts.at(i) > 0)
            parts.push_back(fmt::format("{} {}", counts.at(i), words.at(i)));
    }
    return parts.empty() ? "no tensors" : joinText(parts, ", ");
}

} // namespace tensorgraft
