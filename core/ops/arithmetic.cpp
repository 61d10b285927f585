#include "core/ops/arithmetic.h"

#include "core/compute/compute.h"
#include "core/ops/alias.h"
#include "core/ops/checked_compute.h"
#include "core/ops/generated.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

/// The most that is computed at once where the work cannot be cut up: a channel of a grid, an inverse.
constexpr std::int64_t maxWholeElements = 1 << 23;

/// The largest result that is resized channel by channel when its channels come last.
constexpr std::int64_t mostTransposedBytes = 32 << 20;

/// Elements in memory.
struct Block {
    DType dtype;
    Shape shape;
    Buffer elements;

    compute::Array array() const { return {dtype, shape, elements.data()}; }
};

Block readBlock(const Tensor &tensor, std::int64_t first, Shape shape, const Context &context)
{
    Buffer elements = tensor.read(first, elementCount(shape), context);
    return {tensor.dtype(), std::move(shape), std::move(elements)};
}

using Runner = decltype(&compute::run);

Block computed(const compute::Task &task, const Context &context, Runner run = computeChecked)
{
    const DType dtype = task.inputs.front().dtype;
    Block result{dtype, task.shape, Buffer(bytesOf(dtype, elementCount(task.shape)))};
    run(task, result.elements.data(), context);
    return result;
}

/// Gives the term of `count` positions from `first`.
using Term = std::function<Block(std::int64_t first, std::int64_t count, Runner run)>;

/// Adds up the terms of the positions below `size`, `step` at a time.
Buffer sumInSteps(std::int64_t size, std::int64_t step, const Context &context, const Term &term)
{
    step = std::max<std::int64_t>(step, 1);
    const auto sum = [&](Runner run) {
        Block total = term(0, std::min(step, size), run);
        for (std::int64_t first = step; first < size; first += step) {
            const Block next = term(first, std::min(step, size - first), run);
            total = computed({Function::Add, {total.array(), next.array()}, total.shape}, context, run);
        }
        return total;
    };
    // A finite sum has only finite terms, so the steps need checking only when it is not.
    Block total = sum(compute::run);
    return isFinite(total.array()) ? std::move(total.elements) : sum(computeChecked).elements;
}

/// [outer, n, inner] to [outer * inner, n], so that the axes in [first, last) make up each row.
TensorPtr rowsAlong(const TensorPtr &tensor, std::size_t first, std::size_t last)
{
    const Shape &shape = tensor->shape();
    const std::int64_t outer = elementCount(shape, 0, first);
    const std::int64_t length = elementCount(shape, first, last);
    const std::int64_t inner = elementCount(shape, last, shape.size());
    return reshaped(permuted(reshaped(tensor, {outer, length, inner}), {0, 2, 1}), {outer * inner, length});
}

/// Undoes rowsAlong(), for rows that now hold axes of these `sizes`.
TensorPtr rowsPutBack(const TensorPtr &rows, Shape shape, std::size_t first, const Shape &sizes)
{
    std::ranges::copy(sizes, shape.begin() + static_cast<std::ptrdiff_t>(first));
    const Shape apart = {elementCount(shape, 0, first),
                         elementCount(shape, first + sizes.size(), shape.size()), elementCount(sizes)};
    return reshaped(permuted(reshaped(rows, apart), {0, 2, 1}), std::move(shape));
}

class Product final : public Alias {
public:
    Product(const TensorPtr &tiles, TensorPtr left, TensorPtr right)
        : Alias(tiles), m_left(std::move(left)), m_right(std::move(right))
    {
    }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        return matrixProduct(permutedEarly(m_right, order), permutedEarly(m_left, order));
    }

private:
    TensorPtr m_left;
    TensorPtr m_right;
};

/// Every mode resamples each axis by itself, and what it makes of the identity is its matrix.
TensorPtr interpolatedByAxis(TensorPtr tensor, std::size_t axis, const Shape &grid,
                             const compute::Interpolation &how)
{
    for (const std::int64_t size : grid) {
        const TensorPtr identity = cast(identityMatrix(tensor->shape()[axis]), tensor->dtype());
        tensor = mappedAlong(tensor, axis, interpolated(identity, 1, {size}, how));
        ++axis;
    }
    return tensor;
}

} // namespace

TensorPtr summed(const TensorPtr &tensor, std::size_t first, std::size_t last)
{
    TensorPtr wide = widened(tensor);
    Shape shape = wide->shape();
    const std::int64_t size = elementCount(shape, first, last);
    const std::int64_t inner = elementCount(shape, last, shape.size());
    for (std::size_t axis = first; axis < last; ++axis)
        shape[axis] = 1;
    if (wide->count() == 0)
        return constantTensor(wide->dtype(), shape, 0);
    if (size == 1)
        return wide;
    const auto make = [=](const Tile &tile, const Context &context) {
        // Each read is one range: a tile has several rows only when a step takes the whole axis, and is
        // a part of a row only when a step takes one position.
        return sumInSteps(
            size, pieceElements / inner, context, [&](std::int64_t at, std::int64_t count, Runner run) {
                const Block terms = readBlock(*wide, (tile.row * size + at) * inner + tile.column,
                                              {tile.rows, count, tile.columns}, context);
                return computed({Function::SumMiddleAxis, {terms.array()}, {tile.rows, tile.columns}},
                                context, run);
            });
    };
    return reshaped(tiledMatrix(wide->dtype(), {elementCount(shape, 0, first), inner},
                                pieceElements / (size * inner), pieceElements, {wide}, make),
                    shape);
}

TensorPtr averaged(const TensorPtr &tensor, std::size_t axis)
{
    const std::int64_t size = tensor->shape()[axis];
    if (size == 0)
        throw Error(
            fmt::format("axis {} of {} is empty, and has no mean", axis, formatShape(tensor->shape())));
    return elementWise(Function::Divide, summed(tensor, axis, axis + 1), static_cast<double>(size));
}

TensorPtr matrixProduct(const TensorPtr &left, const TensorPtr &right)
{
    const Tensors wide = widenedAlike({left, right});
    const Shape shape = {left->shape().at(0), right->shape().at(1)};
    const std::int64_t depth = right->shape()[0];
    if (depth == 0)
        return constantTensor(wide[0]->dtype(), shape, 0);
    const auto make = [=](const Tile &tile, const Context &context) {
        return sumInSteps(
            depth, pieceElements / tile.columns, context,
            [&](std::int64_t at, std::int64_t count, Runner run) {
                const auto part = [&](const TensorPtr &matrix, std::int64_t row, std::int64_t column,
                                      const Shape &sizes) {
                    return readBlock(*sliced(sliced(matrix, 0, row, sizes[0]), 1, column, sizes[1]), 0, sizes,
                                     context);
                };
                const Block a = part(wide[0], tile.row, at, {tile.rows, count});
                const Block b = part(wide[1], at, tile.column, {count, tile.columns});
                return computed({Function::MatrixProduct, {a.array(), b.array()}, {tile.rows, tile.columns}},
                                context, run);
            });
    };
    const TensorPtr product = tiledMatrix(wide[0]->dtype(), shape, pieceElements / std::max(depth, shape[1]),
                                          pieceElements, wide, make);
    return std::make_shared<Product>(product, left, right);
}

TensorPtr mappedAlong(const TensorPtr &tensor, std::size_t axis, const TensorPtr &matrix)
{
    const Shape &shape = tensor->shape();
    const std::int64_t size = matrix->shape()[1];
    if (elementCount(shape, 0, axis) != 1)
        return rowsPutBack(matrixProduct(rowsAlong(widened(tensor), axis, axis + 1), matrix), shape, axis,
                           {size});
    // From the left, the result comes in the order in which it is read.
    const TensorPtr rows =
        reshaped(widened(tensor), {shape[axis], elementCount(shape, axis + 1, shape.size())});
    return reshaped(matrixProduct(permuted(matrix, {1, 0}), rows), withSizes(shape, axis, 1, {size}));
}

TensorPtr identityMatrix(std::int64_t size)
{
    // Rows one longer than the matrix's put their leading one on its diagonal.
    const TensorPtr longRows = concatenated(
        {constantTensor(DType::Float32, {size, 1}, 1), constantTensor(DType::Float32, {size, size}, 0)}, 1);
    return strided(longRows, 0, {size, size}, {size, 1});
}

TensorPtr pseudoInverse(const TensorPtr &matrix)
{
    if (matrix->count() > maxWholeElements)
        throw Error(fmt::format("a matrix of {} is too large to invert", formatShape(matrix->shape())));
    const TensorPtr wide = widened(matrix);
    const Shape shape = {wide->shape().at(1), wide->shape().at(0)};
    return tiledMatrix(
        wide->dtype(), shape, shape[0], shape[1], {wide}, [=](const Tile &, const Context &context) {
            const Block whole = readBlock(*wide, 0, wide->shape(), context);
            return computed({Function::PseudoInverse, {whole.array()}, shape}, context).elements;
        });
}

TensorPtr interpolated(const TensorPtr &tensor, std::size_t axis, const Shape &grid,
                       const compute::Interpolation &how)
{
    const auto gridStart = tensor->shape().begin() + static_cast<std::ptrdiff_t>(axis);
    const Shape fromGrid(gridStart, gridStart + std::ssize(grid));
    const std::int64_t largest = std::max(elementCount(fromGrid), elementCount(grid));
    if (elementCount(fromGrid) == 0 || elementCount(grid) == 0 || largest > maxWholeElements) {
        throw Error(fmt::format("cannot resize {} to {}: a grid has between 1 and {} positions",
                                formatShape(fromGrid), formatShape(grid), maxWholeElements));
    }
    const TensorPtr channels = rowsAlong(widened(tensor), axis, axis + grid.size());
    // With the channels last, each block of the result needs a part of every channel, so all must be kept.
    // Axis by axis, the result comes in the order in which it is read.
    const bool hasChannelsLast = elementCount(tensor->shape(), axis + grid.size(), tensor->rank()) > 1;
    if (hasChannelsLast &&
        channels->shape()[0] > mostTransposedBytes / bytesOf(channels->dtype(), elementCount(grid)))
        return interpolatedByAxis(widened(tensor), axis, grid, how);
    const auto make = [=](const Tile &tile, const Context &context) {
        const auto withChannels = [&](Shape sizes) {
            // LibTorch has every mode for planes, so a line is taken as a plane of one row.
            if (sizes.size() == 1)
                sizes.insert(sizes.begin(), 1);
            sizes.insert(sizes.begin(), tile.rows);
            return sizes;
        };
        const Block planes =
            readBlock(*channels, tile.row * channels->shape()[1], withChannels(fromGrid), context);
        return computed({Function::Interpolate, {planes.array()}, withChannels(grid), how}, context).elements;
    };
    const Shape shape = {channels->shape()[0], elementCount(grid)};
    return rowsPutBack(
        tiledMatrix(channels->dtype(), shape, pieceElements / largest, shape[1], {channels}, make),
        tensor->shape(), axis, grid);
}

} // namespace tensorgraft
