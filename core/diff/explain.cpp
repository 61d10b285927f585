#include "core/diff/explain.h"

#include "core/base/text.h"
#include "core/diff/difference.h"
#include "core/diff/rearrangement.h"
#include "core/diff/value_relation.h"
#include "core/stats/statistics.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

namespace tensorgraft {
namespace {

/// Finding an order takes a pass for each axis, so only the plainest layouts are tried with one.
constexpr std::size_t layoutsToReorder = 2;

bool differOnlyByRounding(long double a, long double b)
{
    return std::abs(a - b) <= 1e-9L * std::abs(a);
}

/// What no order of the elements changes. The dtypes are the same.
bool mayHoldSameValues(const Tensor &a, const Tensor &b, const Context &context)
{
    const Statistics ofA = statisticsOf(a, context);
    const Statistics ofB = statisticsOf(b, context);
    return ofA.min == ofB.min && ofA.max == ofB.max && ofA.zeros == ofB.zeros &&
           differOnlyByRounding(ofA.spread, ofB.spread);
}

/// Many of the first elements differ, and only slightly, which moved rows would hardly do.
bool startsLikeNoise(const Tensor &a, const Tensor &b, const Context &context)
{
    constexpr std::int64_t sample = 4096;
    if (a.count() < 16 * sample)
        return false;
    const std::vector<double> as = readDoubles(a, 0, sample, context);
    const std::vector<double> bs = readDoubles(b, 0, sample, context);
    const int differing =
        std::inner_product(as.begin(), as.end(), bs.begin(), 0, std::plus(), std::not_equal_to());
    return differing > sample / 10 && differenceOf(a, b, 0, sample, 0, context).relativeL2() < 0.2;
}

/// Whether its first values have no more digits than that dtype holds, as after a cast through it.
bool startsWithin(const TensorPtr &tensor, DType dtype, const Context &context)
{
    const std::int64_t sample = std::min<std::int64_t>(tensor->count(), 256);
    return isFloating(tensor->dtype()) &&
           readDoubles(*cast(tensor, dtype), 0, sample, context) == readDoubles(*tensor, 0, sample, context);
}

using Casts = std::vector<DType>;

TensorPtr castBy(TensorPtr tensor, const Casts &casts)
{
    for (const DType dtype : casts)
        tensor = cast(tensor, dtype);
    return tensor;
}

/// The ways to cast both so that they seem to hold the same values, in whatever order.
std::vector<Casts> castsToSameValues(const TensorPtr &a, const TensorPtr &b, const Difference *measured,
                                     const Context &context)
{
    const Casts plain = {coarserDType(a->dtype(), b->dtype())};
    std::vector<Casts> ways = {plain};
    if (measured && a->dtype() == b->dtype() && measured->nonFiniteMismatches == 0)
        return differOnlyByRounding(measured->sums.squaresA, measured->sums.squaresB) ? ways
                                                                                      : std::vector<Casts>();
    if (startsLikeNoise(*castBy(a, plain), *castBy(b, plain), context))
        return {};
    // Neither of these holds the other: float16 has more digits, but loses those of small values.
    Casts halves = {DType::BFloat16, DType::Float16};
    std::erase_if(halves, [&](DType half) {
        return !startsWithin(a, half, context) && !startsWithin(b, half, context);
    });
    if (!halves.empty() && halves != plain)
        ways.insert(ways.begin(), halves);
    std::erase_if(ways, [&](const Casts &casts) {
        return !mayHoldSameValues(*castBy(a, casts), *castBy(b, casts), context);
    });
    return ways;
}

std::optional<Explanation> confirmed(const Rearrangement &guess, const TensorPtr &b, const Context &context)
{
    const auto relation = relateValues(guess.moved, b, context);
    if (!relation)
        return std::nullopt;
    Explanation whole = guess.explanation;
    whole.append(*relation);
    return whole;
}

std::optional<Explanation> explainByMoving(const TensorPtr &a, const TensorPtr &b, const Difference *measured,
                                           const Context &context)
{
    std::vector<Rearrangement> layouts = layoutsOf(a, b->shape());
    if (a->shape() == b->shape())
        layouts.insert(layouts.begin(), {.moved = a});
    for (const Rearrangement &layout : layouts) {
        // Transposing a tall matrix takes a tiny read from each of its rows; its wide twin takes few and long
        // ones.
        const bool turnsB = layout.explanation.kind == Explanation::Kind::Transposed &&
                            layout.explanation.ops.size() == 1 && a->rank() == 2 &&
                            a->shape()[0] > a->shape()[1];
        if (auto found = turnsB ? confirmed({layout.explanation, a}, permuted(b, {1, 0}), context)
                                : confirmed(layout, b, context))
            return found;
    }
    for (const Casts &casts : castsToSameValues(a, b, measured, context)) {
        for (std::size_t i = 0; i < std::min(layouts.size(), layoutsToReorder); ++i) {
            const auto order =
                findRowOrder(*castBy(layouts[i].moved, casts), *castBy(b, casts), layouts[i].moved, context);
            if (const auto found = order ? confirmed(*order, b, context) : std::nullopt) {
                layouts[i].explanation.append(*found);
                return layouts[i].explanation;
            }
        }
    }
    return std::nullopt;
}

/// The number that fills the added rows, or else the word for taking them from B.
Value fillOf(const Tensor &added, const Context &context)
{
    const Statistics statistics = statisticsOf(added, context);
    const bool isConstant = statistics.finite == added.count() && statistics.min == statistics.max;
    // A negative zero, or a long integer, would not survive being written as a number.
    return isConstant && std::abs(statistics.min) < 0x1p53 &&
                   haveSameElements(*constantTensor(added.dtype(), added.shape(), statistics.min + 0.0),
                                    added, context)
               ? Value(statistics.min + 0.0)
               : Value("target");
}

/// `longer` has `before` more positions at the start of `axis`, and `after` at its end.
Explanation extension(const TensorPtr &longer, bool isB, std::size_t axis, std::int64_t before,
                      std::int64_t after, const Context &context)
{
    const std::int64_t stop = longer->shape()[axis] - after;
    Explanation found{
        .kind = Explanation::Kind::Extended,
        .summary = fmt::format("{} {} {}{}",
                               counted(before + after, axis == 0 && longer->rank() > 1 ? "row" : "position"),
                               isB ? "added at" : "removed from",
                               before == 0  ? "the end"
                               : after == 0 ? "the start"
                                            : "both ends",
                               axis == 0 ? "" : fmt::format(" of axis {}", axis)),
        .details = {{"dim", axis}, {"before", before}, {"after", after}, {"longer", isB ? "b" : "a"}}};
    if (!isB) {
        found.ops = {{"slice", Value::Map{{"dim", axis}, {"start", before}, {"stop", stop}}}};
        return found;
    }
    Value arguments = Value::Map{{"dim", axis}};
    if (before > 0)
        arguments.set("before", before);
    if (after > 0)
        arguments.set("after", after);
    const TensorPtr added =
        concatenated({sliced(longer, axis, 0, before), sliced(longer, axis, stop, after)}, axis);
    arguments.set("with", fillOf(*added, context));
    found.ops = {{"pad", arguments}};
    return found;
}

std::optional<Explanation> explainByExtending(const TensorPtr &a, const TensorPtr &b, const Context &context)
{
    if (a->rank() != b->rank())
        return std::nullopt;
    const std::size_t axis = std::ranges::mismatch(a->shape(), b->shape()).in1 - a->shape().begin();
    if (!std::equal(a->shape().begin() + axis + 1, a->shape().end(), b->shape().begin() + axis + 1))
        return std::nullopt;
    const bool bIsLonger = b->count() > a->count();
    const TensorPtr &longer = bIsLonger ? b : a;
    const std::int64_t shared = std::min(a->shape()[axis], b->shape()[axis]);
    const std::int64_t extra = longer->shape()[axis] - shared;
    for (const std::int64_t before : std::set<std::int64_t>{0, 1, extra / 2, extra}) {
        const TensorPtr part = sliced(longer, axis, before, shared);
        if (auto found = relateValues(bIsLonger ? a : part, bIsLonger ? part : b, context)) {
            // Last, so that the added rows are neither scaled nor cast.
            found->append(extension(longer, bIsLonger, axis, before, extra - before, context));
            return found;
        }
    }
    return std::nullopt;
}

} // namespace

void Explanation::append(const Explanation &next)
{
    if (next.summary.empty())
        return;
    kind = summary.empty() ? next.kind : std::min(kind, next.kind);
    summary += (summary.empty() ? "" : ", then ") + next.summary;
    details.insert(details.end(), next.details.begin(), next.details.end());
    ops.insert(ops.end(), next.ops.begin(), next.ops.end());
    exact = exact && next.exact;
}

std::int64_t Explanation::lowRank() const
{
    const auto rank = std::ranges::find(details, "rank", &Field::name);
    return rank == details.end() ? 0 : rank->value.asInteger();
}

std::string_view kindName(Explanation::Kind kind)
{
    constexpr std::array names = {"transposed", "reordered", "reshaped", "extended", "scaled",  "offset",
                                  "cast",       "renamed",   "rows",     "columns",  "low_rank"};
    return names.at(static_cast<std::size_t>(kind));
}

std::optional<Explanation> explain(const TensorPtr &a, const TensorPtr &b, const Context &context,
                                   const Difference *measured)
{
    const auto isUsable = [](const Tensor &tensor) {
        return tensor.hasData() && isReal(tensor.dtype()) && tensor.count() > 0;
    };
    if (!isUsable(*a) || !isUsable(*b))
        return std::nullopt;
    // A guessed cast that overflows is nothing to warn of.
    const Context quiet{.stop = context.stop, .device = context.device};
    auto found =
        a->count() == b->count() ? explainByMoving(a, b, measured, quiet) : explainByExtending(a, b, quiet);
    return found && found->summary.empty() ? std::nullopt : found;
}

} // namespace tensorgraft
