#include "core/ops/weight_norm.h"

#include "core/ops/element_wise.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <cmath>

namespace tensorgraft {

bool holdsMagnitudes(const Shape &g, const Shape &v)
{
    return std::ranges::count_if(g, [](std::int64_t size) { return size != 1; }) <= 1 &&
           std::ranges::equal(g, v, [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; });
}

TensorPtr normsOf(const TensorPtr &tensor, const Shape &shape)
{
    const TensorPtr wide = widened(tensor);
    if (wide->count() == 0)
        return constantTensor(wide->dtype(), shape, 0);
    const std::int64_t size = elementCount(shape);
    const auto kept = static_cast<std::size_t>(std::ranges::find(shape, size) - shape.begin());
    const std::int64_t outer = size == 1 ? 1 : elementCount(wide->shape(), 0, kept);
    const std::int64_t inner = wide->count() / outer / size;
    const TensorPtr values = reshaped(wide, {outer, size, inner});
    const auto make = [=](const Tile &tile, const Context &context) {
        std::vector<double> sums(tile.columns);
        const auto add = [&](std::int64_t position, std::int64_t /*rest*/, double value) {
            sums[position - tile.column] += value * value;
        };
        const std::int64_t ranges = tile.columns == size ? 1 : outer;
        for (std::int64_t range = 0; range < ranges; ++range) {
            forEachAlong(*values, 1, (range * size + tile.column) * inner,
                         outer / ranges * tile.columns * inner, context, add);
        }
        for (double &sum : sums)
            sum = std::sqrt(sum);
        Buffer norms(bytesOf(values->dtype(), tile.columns));
        castElements(reinterpret_cast<const std::byte *>(sums.data()), DType::Float64, norms.data(),
                     values->dtype(), tile.columns);
        return norms;
    };
    // Where the axis is not the first, each norm takes a pass through the whole, so all share one.
    const std::int64_t together =
        outer > 1 ? pieceElements : std::max<std::int64_t>(pieceElements / inner, 1);
    return reshaped(tiledMatrix(wide->dtype(), {1, size}, 1, together, {values}, make), shape);
}

TensorPtr foldedWeightNorm(const TensorPtr &g, const TensorPtr &v)
{
    const TensorPtr factors = elementWise(Function::Divide, {g, normsOf(v, g->shape())});
    return rounded(elementWise(Function::Multiply, {v, factors}), v->dtype());
}

} // namespace tensorgraft
