#include "core/formats/distributed/tiling.h"

#include "core/base/checked.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

constexpr int maxCuts = 64;

[[noreturn]] void throwNotCovered()
{
    throw Error("its chunks do not cover it exactly, so the checkpoint is incomplete or damaged");
}

/// The tiles lie inside the box at `offsets`.
TensorPtr fill(std::span<StoredPiece> tiles, const Shape &offsets, const Shape &shape, int depth)
{
    if (std::ranges::all_of(tiles, [&](const StoredPiece &tile) { return tile.tensor->shape() == shape; }))
        return tiles.front().tensor;
    for (std::size_t axis = 0; axis < shape.size() && depth < maxCuts; ++axis) {
        std::ranges::stable_sort(tiles, {}, [&](const StoredPiece &tile) { return tile.offsets[axis]; });
        // The positions at which no tile is cut, with the first tile beyond each.
        std::vector<std::pair<std::int64_t, std::size_t>> cuts;
        std::int64_t reached = offsets[axis];
        for (std::size_t i = 0; i < tiles.size(); ++i) {
            if (tiles[i].offsets[axis] > reached)
                throwNotCovered();
            if (tiles[i].offsets[axis] == reached)
                cuts.emplace_back(reached, i);
            reached = std::max(reached, tiles[i].offsets[axis] + tiles[i].tensor->shape()[axis]);
        }
        if (cuts.size() == 1)
            continue;
        cuts.emplace_back(offsets[axis] + shape[axis], tiles.size());
        Tensors parts;
        for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
            Shape partOffsets = offsets;
            Shape partShape = shape;
            partOffsets[axis] = cuts[i].first;
            partShape[axis] = cuts[i + 1].first - cuts[i].first;
            parts.push_back(fill(tiles.subspan(cuts[i].second, cuts[i + 1].second - cuts[i].second),
                                 partOffsets, partShape, depth + 1));
        }
        return concatenated(std::move(parts), axis);
    }
    throwNotCovered();
}

} // namespace

TensorPtr tiled(std::vector<StoredPiece> tiles, const Shape &shape)
{
    std::erase_if(tiles, [](const StoredPiece &tile) { return tile.tensor->count() == 0; });
    for (const StoredPiece &tile : tiles) {
        bool fits = tile.offsets.size() == shape.size() && tile.tensor->rank() == shape.size();
        for (std::size_t axis = 0; fits && axis < shape.size(); ++axis)
            fits = fitsWithin(tile.offsets[axis], tile.tensor->shape()[axis], shape[axis]);
        if (!fits) {
            throw Error(fmt::format("a chunk of shape {} at {} lies outside its shape {}",
                                    formatShape(tile.tensor->shape()), formatShape(tile.offsets),
                                    formatShape(shape)));
        }
    }
    if (tiles.empty())
        throwNotCovered();
    return fill(tiles, Shape(shape.size(), 0), shape, 0);
}

} // namespace tensorgraft
