#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/grids.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

/// Keeps the matrices of weights small; real windows are far below it.
constexpr std::int64_t maxOffsets = 2047;

/// Where the offsets 0 to `from` land when their steps grow by a constant ratio so as to reach `to`.
/// The ratio's bounds and precision are timm's, since they show in the result.
std::vector<double> spreadOffsets(std::int64_t from, std::int64_t to)
{
    double ratio = 0;
    for (double low = 1.01, high = 1.5; high - low > 1e-6;) {
        ratio = (low + high) / 2;
        const double reach = (std::pow(ratio, from) - 1) / (ratio - 1);
        (reach > static_cast<double>(to) ? high : low) = ratio;
    }
    std::vector<double> places = {0};
    for (std::int64_t step = 0; step < from; ++step)
        places.push_back(places.back() + std::pow(ratio, step));
    return places;
}

/// [from, to]: each new offset lies linearly between the two spread old ones around it.
TensorPtr geometricWeights(std::int64_t from, std::int64_t to)
{
    const std::vector<double> places = spreadOffsets(from / 2, to / 2);
    std::vector<float> weights(from * to);
    for (std::int64_t column = 0; column < to; ++column) {
        const std::int64_t offset = column - to / 2;
        const double distance = std::min(std::abs(static_cast<double>(offset)), places.back());
        const std::int64_t outer = std::ranges::lower_bound(places, distance) - places.begin();
        const double inward =
            outer == 0 ? 0 : (places[outer] - distance) / (places[outer] - places[outer - 1]);
        const auto weightOf = [&](std::int64_t step) -> float & {
            return weights[(from / 2 + (offset < 0 ? -step : step)) * to + column];
        };
        weightOf(outer) = static_cast<float>(1 - inward);
        if (outer > 0)
            weightOf(outer - 1) = static_cast<float>(inward);
    }
    return tensorInMemory(DType::Float32, {from, to}, weights.data());
}

/// Resizes the two axes from `axis` on.
TensorPtr resized(const OpCall &call, TensorPtr table, std::size_t axis, const Shape &offsets)
{
    const bool isGeometric = call.text("method") == "geometric";
    for (const std::int64_t count :
         {table->shape()[axis], table->shape()[axis + 1], offsets[0], offsets[1]}) {
        if (count > maxOffsets)
            throw Error(fmt::format("a table has up to {} offsets along an axis, and here are {}", maxOffsets,
                                    count));
        if (isGeometric && count % 2 == 0) {
            throw Error(
                fmt::format("the method geometric needs an odd number of offsets along an axis, around "
                            "a central one, and here are {}; use antialiased or bicubic",
                            count));
        }
    }
    if (!isGeometric)
        return interpolated(table, axis, offsets, {.antialias = call.text("method") == "antialiased"});
    for (const std::int64_t count : offsets) {
        table = mappedAlong(table, axis, geometricWeights(table->shape()[axis], count));
        ++axis;
    }
    return table;
}

Shape offsetsOf(const OpCall &call, std::string_view name)
{
    Shape offsets = gridArgument(call, name, 2);
    for (std::int64_t &size : offsets)
        size = 2 * size - 1;
    return offsets;
}

/// Empty when neither argument states them.
Shape wantedOffsets(const OpCall &call)
{
    if (call.has("window") && call.has("offsets"))
        throw Error("give 'window' or 'offsets', and not both");
    return call.has("offsets") ? gridArgument(call, "offsets", 2) : offsetsOf(call, "window");
}

/// [heads, rows, columns].
TensorPtr resizedPlanes(const OpCall &call)
{
    const TensorPtr &table = call.input();
    Shape offsets = wantedOffsets(call);
    if (offsets.empty()) {
        if (!call.target() || call.target()->rank() != 3)
            call.argument("window");
        offsets = withSizes(call.target()->shape(), 0, 1, {});
    }
    if (offsets == withSizes(table->shape(), 0, 1, {}))
        return table;
    return rounded(resized(call, table, 1, offsets), table->dtype());
}

Tensors apply(const OpCall &call)
{
    const TensorPtr &table = call.input();
    if (table->rank() == 3)
        return {resizedPlanes(call)};
    if (table->rank() != 2)
        throw Error(fmt::format("{} is neither [offsets, heads] nor [heads, rows, columns]",
                                formatShape(table->shape())));
    GridQuestion question{.tokens = table->shape()[0],
                          .targetTokens = targetSize(call, 0),
                          .from = offsetsOf(call, "from_window"),
                          .to = wantedOffsets(call),
                          .usualExtra = 3,
                          .fromName = "from_window",
                          .toName = "window",
                          .extraName = "suffix_tokens"};
    if (call.has("suffix_tokens"))
        question.extra = integerAtLeast(call, "suffix_tokens", 0);
    if (question.from.empty() && question.to.empty() && question.targetTokens == question.tokens)
        return {table};
    const Grids grids = settleGrids(question);
    return {withGridResized(table, 0, 0, grids,
                            [&](const TensorPtr &grid) { return resized(call, grid, 0, grids.to); })};
}

} // namespace

Op resizeRelPosBiasOp()
{
    using enum OpArgument::Type;
    return {
        .name = "resize_rel_pos_bias",
        .group = Op::Group::Adapt,

        .description = "Resizes a table of relative position biases to another attention window, as timm "
                       "does. The table is `[(2h - 1)(2w - 1) + extra, heads]` or `[heads, 2h - 1, 2w - 1]`. "
                       "A table of distances, `[h * w, heads]`, has no negative offsets: it takes `offsets`, "
                       "and a method other than `geometric`.",
        .arguments =
            {{"window", Any,
              "The new window, `[h, w]` or one number. Left out, it is the target's, if that is square."},
             {"offsets", Any,
              "In place of `window`: the new number of offsets along each axis, `[h, w]` or one number."},
             {"from_window", Any, "The present window of a flat table, when it is not square."},
             {"suffix_tokens", Integer,
              "The extra rows at the end, which stay as they are: 3 with a class token. May be left out when "
              "only one small count fits."},
             {"method",
              Text,
              "`geometric` keeps near offsets and stretches far ones, as timm's `resize_rel_pos_bias_table` "
              "does. `bicubic` equals its `_simple` variant, and `antialiased` its `_levit` one.",
              "geometric",
              false,
              {"geometric", "bicubic", "antialiased"}}},
        .example = {{{732, 12}}, "resize_rel_pos_bias: {window: 24}", {{2212, 12}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
