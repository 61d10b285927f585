#include "core/ops/arguments.h"
#include "core/ops/block_scales.h"
#include "core/ops/op.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    expectInputs(call, 2, 2, "[weight, scale]");
    const TensorPtr &weight = call.input();
    if (!isFloat8(weight->dtype()) && weight->dtype() != DType::Int8)
        throw Error(
            fmt::format("the first tensor must be a float8 or int8 weight, and is {}", describe(*weight)));
    const TensorPtr scales = scaleValues(call.inputs[1]);
    if (call.has("block") && scales->rank() > 0) {
        const Value &block = call.argument("block");
        const std::size_t axes = block.isList() ? block.asList().size() : 2;
        return {decoded({.codes = weight, .scales = scales, .block = gridArgument(call, "block", axes)})};
    }
    const Shape &shape = weight->shape();
    Shape aligned = scales->count() == 1 ? Shape() : scales->shape();
    aligned.resize(std::max(aligned.size(), shape.size()), 1);
    if (!std::ranges::equal(aligned, shape,
                            [](std::int64_t a, std::int64_t b) { return a == 1 || a == b; })) {
        throw Error(fmt::format("scales of {} are neither for the whole of {} nor for its rows; give 'block'",
                                formatShape(scales->shape()), formatShape(shape)));
    }
    return {
        decoded({.codes = weight, .scales = reshaped(scales, aligned), .block = *evenBlock(shape, aligned)})};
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
