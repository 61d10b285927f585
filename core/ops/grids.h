#pragma once

#include "core/compute/module.h"
#include "core/ops/op.h"

// For the ops that resize a table whose rows are the positions of a grid.
namespace tensorgraft {

/// What is known about such a table. An empty grid is one that was not stated.
struct GridQuestion {
    std::int64_t tokens = 0;
    std::optional<std::int64_t> targetTokens;
    Shape from;
    Shape to;
    std::size_t axes = 2;
    /// How many of the tokens lie outside the grid.
    std::optional<std::int64_t> extra;
    /// The most extra tokens that may be assumed on the evidence of one square number alone.
    std::int64_t usualExtra = 0;
    /// The arguments to ask for.
    std::string_view fromName;
    std::string_view toName;
    std::string_view extraName;
};

struct Grids {
    Shape from;
    Shape to;
    std::int64_t extra = 0;
};

/// Fills in what the counts settle, taking an unstated grid of two axes to be square. Throws Error, naming
/// the arguments to give, when they leave a choice or none.
Grids settleGrids(const GridQuestion &question);

/// Resizes the grid that follows `prefix` tokens along `axis`, and keeps the tokens around it. `resize`
/// gets a tensor in which the grid has axes of its own, from `axis` on.
TensorPtr withGridResized(const TensorPtr &table, std::size_t axis, std::int64_t prefix, const Grids &grids,
                          const std::function<TensorPtr(const TensorPtr &)> &resize);

/// Torch's names.
std::vector<std::string> interpolationModes();
/// Throws Error for a combination that has no meaning on a grid of that many axes.
compute::Interpolation interpolationOf(std::string_view mode, bool alignCorners, bool antialias,
                                       std::size_t axes);

} // namespace tensorgraft
