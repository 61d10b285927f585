#include "core/ops/grids.h"

#include "core/ops/arithmetic.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace tensorgraft {
namespace {

using Mode = compute::Interpolation::Mode;

struct NamedMode {
    std::string_view name;
    Mode mode;
    std::size_t fewestAxes;
    std::size_t mostAxes;
};

constexpr std::array<NamedMode, 7> modes = {{{"bicubic", Mode::Cubic, 1, 2},
                                             {"bilinear", Mode::Linear, 2, 2},
                                             {"linear", Mode::Linear, 1, 1},
                                             {"trilinear", Mode::Linear, 3, 3},
                                             {"nearest", Mode::Nearest, 1, 3},
                                             {"nearest-exact", Mode::NearestExact, 1, 3},
                                             {"area", Mode::Area, 1, 3}}};

/// The most extra tokens that may be assumed when a second count confirms them.
constexpr std::int64_t mostExtra = 8;

/// The grid of `tokens` positions: the stated one, a line or a square. Empty when there is none.
Shape gridOf(std::int64_t tokens, const Shape &stated, std::size_t axes)
{
    if (tokens < 1)
        return {};
    if (!stated.empty())
        return elementCount(stated) == tokens ? stated : Shape();
    if (axes == 1)
        return {tokens};
    const std::int64_t side = std::llround(std::sqrt(static_cast<double>(tokens)));
    return axes == 2 && side * side == tokens ? Shape{side, side} : Shape();
}

Shape sourceGrid(const GridQuestion &question, std::int64_t extra)
{
    const Shape grid = gridOf(question.tokens - extra, question.from, question.axes);
    const bool mayFitAlready = grid.empty() && question.from.empty() && !question.to.empty();
    return mayFitAlready ? gridOf(question.tokens - extra, question.to, question.axes) : grid;
}

std::int64_t settleExtra(const GridQuestion &question)
{
    if (question.extra)
        return *question.extra;
    const bool isConfirmed = question.targetTokens || !question.from.empty();
    // Any count leaves a line.
    if (question.axes == 1 && question.from.empty() && (question.to.empty() || !question.targetTokens))
        return 0;
    std::vector<std::int64_t> fitting;
    for (std::int64_t extra = 0; extra <= (isConfirmed ? mostExtra : question.usualExtra); ++extra) {
        if (!sourceGrid(question, extra).empty() &&
            (!question.targetTokens ||
             !gridOf(*question.targetTokens - extra, question.to, question.axes).empty()))
            fitting.push_back(extra);
    }
    if (fitting.size() == 1)
        return fitting[0];
    throw Error(fmt::format(
        "the shapes do not settle how {} tokens{} divide into a grid and others; give '{}', "
        "and for a grid that is not square '{}' or '{}'",
        question.tokens,
        question.targetTokens ? fmt::format(", and the target's {},", *question.targetTokens) : "",
        question.extraName, question.fromName, question.toName));
}

} // namespace

Grids settleGrids(const GridQuestion &question)
{
    const auto notSettled = [](std::string_view whose, std::int64_t tokens, std::string_view name) {
        return Error(
            fmt::format("the {}'s {} grid tokens do not settle its grid; give '{}'", whose, tokens, name));
    };
    if (question.to.empty() && !question.targetTokens)
        throw Error(
            fmt::format("'{}' must be given, since there is no target to settle it", question.toName));
    Grids grids{.to = question.to, .extra = settleExtra(question)};
    const std::int64_t tokens = question.tokens - grids.extra;
    grids.from = sourceGrid(question, grids.extra);
    if (grids.from.empty() && question.from.empty())
        throw notSettled("source", tokens, question.fromName);
    if (grids.from.empty()) {
        throw Error(
            fmt::format("'{}' makes a grid of {} tokens, but the table has {}, of which {} lie outside it",
                        question.fromName, elementCount(question.from), question.tokens, grids.extra));
    }
    if (grids.to.empty())
        grids.to = gridOf(*question.targetTokens - grids.extra, {}, question.axes);
    if (grids.to.empty())
        throw notSettled("target", *question.targetTokens - grids.extra, question.toName);
    return grids;
}

TensorPtr withGridResized(const TensorPtr &table, std::size_t axis, std::int64_t prefix, const Grids &grids,
                          const std::function<TensorPtr(const TensorPtr &)> &resize)
{
    if (grids.from == grids.to)
        return table;
    Tensors parts = splitInto(widened(table), axis, {prefix, elementCount(grids.from), grids.extra - prefix});
    const TensorPtr resized = resize(reshaped(parts[1], withSizes(table->shape(), axis, 1, grids.from)));
    parts[1] = reshaped(resized, withSizes(table->shape(), axis, 1, {elementCount(grids.to)}));
    return rounded(concatenated(parts, axis), table->dtype());
}

std::vector<std::string> interpolationModes()
{
    std::vector<std::string> names;
    names.reserve(modes.size());
    for (const NamedMode &mode : modes)
        names.emplace_back(mode.name);
    return names;
}

compute::Interpolation interpolationOf(std::string_view mode, bool alignCorners, bool antialias,
                                       std::size_t axes)
{
    const NamedMode &named = *std::ranges::find(modes, mode, &NamedMode::name);
    if (axes < named.fewestAxes || axes > named.mostAxes)
        throw Error(fmt::format("the mode {} does not resize a {}-D grid", mode, axes));
    const bool isSmooth = named.mode == Mode::Linear || named.mode == Mode::Cubic;
    if (alignCorners && !isSmooth)
        throw Error(fmt::format("the mode {} cannot align corners", mode));
    if (antialias && (!isSmooth || axes == 3))
        throw Error(fmt::format("the mode {} cannot antialias", mode));
    return {named.mode, alignCorners, antialias};
}

} // namespace tensorgraft
