#include "core/ops/alias.h"
#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/block_scales.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// One scale for each element, from one for each block. Blocks at the ends may be cut short.
class SpreadScales final : public Alias {
public:
    SpreadScales(TensorPtr scales, const Shape &sizes, Shape block)
        : Alias(spread(scales, sizes, block)), m_scales(std::move(scales)), m_block(std::move(block))
    {
    }

    TensorPtr withAxesIn(const std::vector<std::size_t> &order) const override
    {
        Shape block(order.size());
        std::ranges::transform(order, block.begin(), [&](std::size_t axis) { return m_block[axis]; });
        return std::make_shared<SpreadScales>(permuted(m_scales, order), permuted(input(), order)->shape(),
                                              block);
    }

private:
    static TensorPtr spread(TensorPtr scales, const Shape &sizes, const Shape &block)
    {
        // From the last axis, so that the others repeat whole rows.
        for (std::size_t axis = sizes.size(); axis-- > 0;)
            scales = sliced(repeated(scales, axis, block[axis], true), axis, 0, sizes[axis]);
        return scales;
    }

    TensorPtr m_scales;
    Shape m_block;
};

TensorPtr spreadOverBlocks(const TensorPtr &scales, const Shape &shape, const Shape &lastAxes)
{
    if (lastAxes.size() > shape.size())
        throw Error(fmt::format("{} has no blocks of {}", formatShape(shape), formatShape(lastAxes)));
    const Shape block = withSizes(lastAxes, 0, 0, Shape(shape.size() - lastAxes.size(), 1));
    Shape counts = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        counts[axis] = (shape[axis] + block[axis] - 1) / block[axis];
    if (scales->shape() != counts) {
        throw Error(fmt::format("{} in blocks of {} needs scales of {}, and they are {}", formatShape(shape),
                                formatShape(lastAxes), formatShape(counts), formatShape(scales->shape())));
    }
    return std::make_shared<SpreadScales>(scales, shape, block);
}

TensorPtr scalesFor(const OpCall &call, const Shape &shape)
{
    const TensorPtr scales = scaleValues(call.inputs[1]);
    if (call.has("block") && scales->rank() > 0) {
        const Value &block = call.argument("block");
        return spreadOverBlocks(scales, shape,
                                gridArgument(call, "block", block.isList() ? block.asList().size() : 2));
    }
    if (scales->count() == 1)
        return reshaped(scales, {});
    Shape aligned = scales->shape();
    aligned.resize(std::max(aligned.size(), shape.size()), 1);
    if (!std::ranges::equal(aligned, shape,
                            [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; })) {
        throw Error(fmt::format("scales of {} are neither for the whole of {} nor for its rows; give 'block'",
                                formatShape(scales->shape()), formatShape(shape)));
    }
    return reshaped(scales, aligned);
}

Tensors apply(const OpCall &call)
{
    expectInputs(call, 2, 2, "[weight, scale]");
    const TensorPtr &weight = call.input();
    if (!isFloat8(weight->dtype()) && weight->dtype() != DType::Int8)
        throw Error(
            fmt::format("the first tensor must be a float8 or int8 weight, and is {}", describe(*weight)));
    return {
        elementWise(Function::Multiply, {cast(weight, DType::Float32), scalesFor(call, weight->shape())})};
}

} // namespace

Op dequantizeOp()
{
    using enum OpArgument::Type;
    return {
        .name = "dequantize",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description = "Multiplies a float8 or int8 weight by its scales, with `from: [weight, scale]`, and "
                       "gives float32. There may be one scale, one for each row, or one for each block. A "
                       "`weight_scale_inv` is such a factor too, despite its name. Scales of dtype uint8 are "
                       "read as the exponents of `float8_e8m0fnu`.",
        .arguments =
            {{"block", Any,
              "The size of a block along the last axes, such as `[128, 128]`; one number is a square."}},
        .example = {{{256, 200}, {2, 2}},
                    "dequantize: {block: [128, 128]}",
                    {{256, 200}},
                    {DType::Float8E4M3FN, DType::Float32}},
        .apply = apply,
    };
}

} // namespace tensorgraft
