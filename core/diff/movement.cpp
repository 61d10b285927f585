#include "core/diff/movement.h"

#include "core/base/text.h"
#include "core/diff/change_rank.h"
#include "core/diff/changed_lines.h"
#include "core/diff/value_relation.h"
#include "core/stats/plane.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// A few lines have a low rank by their number alone. Many may be one part of a fused weight.
constexpr std::int64_t fewestLinesWithRank = 32;
constexpr std::int64_t fewestLinesPerRank = 4;

Explanation explanationOf(const ChangedLines &lines)
{
    Value::List ranges;
    for (const auto &[start, stop] : lines.ranges)
        ranges.emplace_back(Value::List{start, stop});
    return {.kind = lines.areRows ? Explanation::Kind::Rows : Explanation::Kind::Columns,
            .summary = counted(lines.count, lines.areRows ? "row" : "column") + " changed",
            .details = {{"count", lines.count}, {"ranges", std::move(ranges)}},
            .exact = false};
}

} // namespace

std::optional<Explanation> explainMovement(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    const bool areFloating = isFloating(a->dtype()) && isFloating(b->dtype());
    if (!isReal(a->dtype()) || a->count() == 0 || (a->dtype() != b->dtype() && !areFloating))
        return std::nullopt;
    const TensorPtr matrixA = asMatrix(a);
    const TensorPtr matrixB = asMatrix(b);
    if (matrixA->shape()[0] < 2)
        return std::nullopt;
    // A cast that overflows is nothing to warn of.
    const Context quiet{.stop = context.stop, .device = context.device};
    const DType coarser = coarserDType(a->dtype(), b->dtype());
    const auto lines = findChangedLines(*cast(matrixA, coarser), *cast(matrixB, coarser), quiet);

    std::optional<std::int64_t> rank;
    if (areFloating && (!lines || lines->count >= fewestLinesWithRank)) {
        const std::int64_t first = lines ? lines->ranges.front().first : 0;
        rank = findRankOfChange(matrixA, matrixB,
                                lines && lines->areRows ? Corner{first, 0} : Corner{0, first}, quiet);
    }
    if (!lines) {
        if (!rank)
            return std::nullopt;
        return Explanation{.kind = Explanation::Kind::LowRank,
                           .summary = fmt::format("rank {}", *rank),
                           .details = {{"rank", *rank}},
                           .exact = false};
    }
    Explanation found = explanationOf(*lines);
    if (rank && *rank * fewestLinesPerRank <= lines->count) {
        found.summary += fmt::format(", with rank {}", *rank);
        found.details.push_back({"rank", *rank});
    }
    if (a->dtype() != b->dtype())
        found.summary += fmt::format("; the rest agree in {}", dtypeName(coarser));
    return found;
}

} // namespace tensorgraft
