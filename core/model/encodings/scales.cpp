#include "core/model/encodings/scales.h"

#include "core/base/checked.h"
#include "core/ops/element_wise.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tensorgraft::encodings {
namespace {

Shape withAnAxisForEach(Shape counts, const Shape &shape)
{
    if (elementCount(counts) == 1)
        counts.clear();
    // ModelOpt keeps the axes inside each block.
    if (shape.size() == 2 && counts.size() == 4 && counts[1] == 1 && counts[3] == 1)
        return {counts[0], counts[2]};
    if (counts.size() >= shape.size())
        return counts;
    // Stacked matrices may have a scale for each row, or for each column.
    const bool mayBeColumns =
        shape.size() == 3 && counts.size() == 2 && counts[1] > 1 && counts[1] == shape[2];
    if (mayBeColumns && shape[1] == shape[2])
        throw Error(fmt::format("scales of {} may be for the rows or the columns of {}", formatShape(counts),
                                formatShape(shape)));
    counts.insert(counts.end() - (mayBeColumns ? 1 : 0), shape.size() - counts.size(), 1);
    if (!std::ranges::equal(counts, shape, [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; }))
        counts.clear();
    return counts;
}

Shape blockFor(const Shape &shape, const Shape &counts, const BlockRule &rule)
{
    const std::optional<Shape> even = evenBlock(shape, counts);
    const auto eachAxis = [&](auto test) {
        for (std::size_t axis = 0; even && axis < shape.size(); ++axis) {
            if (counts[axis] != 1 && !test(static_cast<std::uint64_t>((*even)[axis])))
                return false;
        }
        return even.has_value();
    };
    if (eachAxis([](std::uint64_t size) { return size == 1; }))
        return *even;
    std::vector<Shape> fitting;
    for (Shape block : rule.stated) {
        if (shape.size() < 2 || blockCounts(shape, block) != counts)
            continue;
        std::ranges::transform(block, std::span(shape).last(2), block.begin(), std::ranges::min);
        if (std::ranges::count(fitting, block) == 0)
            fitting.push_back(block);
    }
    if (fitting.size() == 1)
        return fitting[0];
    if (rule.stated.empty() &&
        eachAxis([&](std::uint64_t size) { return rule.dividesEvenly || std::has_single_bit(size); }))
        return *even;
    throw Error(fmt::format("{} has scales of {}, and {}", formatShape(shape), formatShape(counts),
                            rule.stated.empty() ? "no config gives the size of a block"
                            : fitting.empty()   ? "no block size of its config fits them"
                                                : "several block sizes of its config fit them"));
}

} // namespace

BlockRule blockRuleOf(const Scheme &scheme)
{
    return {scheme.blocks, !scheme.method.empty()};
}

BlockScaled placed(BlockScaled weight, const BlockRule &rule)
{
    const Shape &shape = weight.codes->shape();
    const Shape counts = withAnAxisForEach(weight.scales->shape(), shape);
    if (counts.size() != shape.size())
        throw Error(fmt::format("scales of {} do not fit {}", formatShape(weight.scales->shape()),
                                formatShape(shape)));
    if (weight.zeros && (weight.zeros->shape() == weight.scales->shape() || elementCount(counts) == 1))
        weight.zeros = reshaped(weight.zeros, counts);
    weight.scales = reshaped(weight.scales, counts);
    if (weight.blockOfColumn && !shape.empty() && counts.back() > 0)
        weight.block = {blockCounts(shape, {counts.back()}).back()};
    else
        weight.block = blockFor(shape, counts, rule);
    return weight;
}

DType productType(const Tensor &scales)
{
    return bitsOf(scales.dtype()) == 8                                  ? DType::BFloat16
           : bitsOf(scales.dtype()) == 16 && isFloating(scales.dtype()) ? scales.dtype()
                                                                        : DType::Float32;
}

TensorPtr unswizzled(const TensorPtr &scales, std::int64_t rows, std::int64_t columns)
{
    const Shape tiles = blockCounts({rows, columns}, {128, 4});
    const TensorPtr tiled = reshaped(scales, {tiles[0], tiles[1], 32, 4, 4});
    const TensorPtr padded = reshaped(permuted(tiled, {0, 3, 2, 1, 4}),
                                      {checkedMultiply(tiles[0], 128), checkedMultiply(tiles[1], 4)});
    return sliced(sliced(padded, 0, 0, rows), 1, 0, columns);
}

TensorPtr nvfp4Scales(const TensorPtr &scales, const TensorPtr &global, bool divides)
{
    TensorPtr values =
        widened(scales->dtype() == DType::UInt8 ? sameBitsAs(scales, DType::Float8E4M3FN) : scales);
    if (!global)
        return values;
    Shape aligned(scales->rank(), 1);
    if (scales->rank() == 3 && global->count() == scales->shape()[0])
        aligned[0] = global->count();
    if (elementCount(aligned) != global->count())
        throw Error(describe(*global) + " is not one scale for the whole weight");
    return elementWise(divides ? Function::Divide : Function::Multiply, {values, reshaped(global, aligned)});
}

const Shape &shapeWithRank(const Tensor &tensor, std::size_t rank)
{
    if (tensor.rank() != rank)
        throw Error(fmt::format("{} should have {} axes", describe(tensor), rank));
    return tensor.shape();
}

} // namespace tensorgraft::encodings
