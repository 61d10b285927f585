#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

TensorPtr scaleOf(const OpCall &call, std::int64_t rank)
{
    const bool hasAlphaTensor = call.inputs.size() == 4;
    if (int{call.has("alpha")} + int{call.has("scale")} + int{hasAlphaTensor} != 1)
        throw Error("the adapter's strength must be given once: as 'alpha', as 'scale', or as a fourth "
                    "tensor that holds alpha");
    if (call.has("scale") && call.flag("rslora")) {
        call.tell({Diagnostic::Severity::Problem, "preset",
                   "'rslora' says how the scale follows from alpha, and 'scale' overrides it; give 'alpha' "
                   "instead, or leave out 'rslora'"});
    }
    const double divisor =
        call.flag("rslora") ? std::sqrt(static_cast<double>(rank)) : static_cast<double>(rank);
    const double strength = operandNumber(call, "strength");
    if (!hasAlphaTensor)
        return constantTensor(DType::Float64, {},
                              strength * (call.has("scale") ? operandNumber(call, "scale")
                                                            : operandNumber(call, "alpha") / divisor));
    if (call.inputs[3]->count() != 1)
        throw Error(
            fmt::format("alpha is one number, and the fourth tensor is {}", describe(*call.inputs[3])));
    return elementWise(Function::Multiply, reshaped(cast(call.inputs[3], DType::Float64), {}),
                       strength / divisor);
}

Tensors apply(const OpCall &call)
{
    expectInputs(call, 3, 4, "[base, A, B] or [base, A, B, alpha]");
    const TensorPtr &base = call.inputs[0];
    const Shape &down = call.inputs[1]->shape();
    const Shape &up = call.inputs[2]->shape();
    if (down.size() < 2 || up.size() < 2 || down[0] != up[1] || down[0] == 0 ||
        elementCount(up, 2, up.size()) != 1)
        throw Error(fmt::format("A is [rank, in] and B is [out, rank], but they are {} and {}",
                                formatShape(down), formatShape(up)));
    if (isFloat8(base->dtype()))
        throw Error("the base is float8; dequantise or cast it first");
    const std::int64_t rank = down[0];
    const std::int64_t inputs = elementCount(down, 1, down.size());
    const bool isTransposed = call.flag("fan_in_fan_out");
    const Shape shape = isTransposed ? Shape{inputs, up[0]} : withSizes(down, 0, 1, {up[0]});
    if (shape != base->shape()) {
        const bool fitsTransposed = base->shape() == Shape(shape.rbegin(), shape.rend());
        throw Error(fmt::format("the adapter makes {}, but the base is {}{}", formatShape(shape),
                                formatShape(base->shape()), fitsTransposed ? "; see 'fan_in_fan_out'" : ""));
    }

    const TensorPtr a = reshaped(widened(call.inputs[1]), {rank, inputs});
    const TensorPtr b = reshaped(widened(call.inputs[2]), {up[0], rank});
    const TensorPtr product =
        isTransposed ? matrixProduct(permuted(a, {1, 0}), permuted(b, {1, 0})) : matrixProduct(b, a);
    const TensorPtr change = elementWise(
        Function::Multiply, {reshaped(product, shape), cast(scaleOf(call, rank), product->dtype())});
    return {rounded(elementWise(Function::Add, {base, change}), base->dtype())};
}

} // namespace

Op mergeLoraOp()
{
    using enum OpArgument::Type;
    return {
        .name = "merge_lora",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description = "Adds a low-rank adapter to the weight of a linear layer or a convolution: `base + "
                       "scale * B @ A`, with `from: [base, A, B]`. The scale is never guessed: state `alpha` "
                       "or `scale`, or list the tensor that holds alpha fourth.",
        .arguments = {{"alpha", Number, "The adapter's alpha; the scale is alpha over the rank."},
                      {"scale", Number, "The scale itself."},
                      {"strength", Number, "A further factor, to blend the adapter in.", 1},
                      {"rslora", Boolean, "Divides alpha by the square root of the rank instead.", false},
                      {"fan_in_fan_out", Boolean, "Whether the base is stored as `[in, out]`.", false}},
        .example = {{{64, 32}, {4, 32}, {64, 4}}, "merge_lora: {alpha: 8}", {{64, 32}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
