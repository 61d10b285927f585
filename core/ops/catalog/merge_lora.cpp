#include "core/ops/arguments.h"
#include "core/ops/element_wise.h"
#include "core/ops/low_rank.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

TensorPtr scaleOf(const OpCall &call, std::int64_t rank, double strength)
{
    const bool hasAlphaTensor = call.inputs.size() == (call.has("dora") ? 5 : 4);
    if (int{call.has("alpha")} + int{call.has("scale")} + int{hasAlphaTensor} != 1)
        throw Error("the adapter's strength must be given once: as 'alpha', as 'scale', or as a fourth "
                    "tensor that holds alpha");
    if (call.has("scale") && call.flag("rslora")) {
        call.tell({Diagnostic::Severity::Problem, "preset",
                   "'rslora' says how the scale follows from alpha, and 'scale' overrides it; give 'alpha' "
                   "instead, or leave out 'rslora'"});
    }
    const double divisor = rankDivisor(rank, call.flag("rslora"));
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
    const bool isDora = call.has("dora");
    expectInputs(call, isDora ? 4 : 3, isDora ? 5 : 4,
                 isDora ? "[base, A, B, magnitude] or [base, A, B, alpha, magnitude]"
                        : "[base, A, B] or [base, A, B, alpha]");
    const TensorPtr &base = call.inputs[0];
    const std::int64_t rank = rankOfHalves(*call.inputs[1], *call.inputs[2]);
    if (isFloat8(base->dtype()))
        throw Error("the base is float8; dequantise or cast it first");
    const bool isTransposed = call.flag("fan_in_fan_out");
    const double strength = operandNumber(call, "strength");
    const LowRankChange change = lowRankChange(call.inputs[1], call.inputs[2],
                                               scaleOf(call, rank, isDora ? 1 : strength), isTransposed);
    if (const Shape &shape = change.shape; shape != base->shape()) {
        const bool fitsTransposed = base->shape() == Shape(shape.rbegin(), shape.rend());
        throw Error(fmt::format("the adapter makes {}, but the base is {}{}", formatShape(shape),
                                formatShape(base->shape()), fitsTransposed ? "; see 'fan_in_fan_out'" : ""));
    }

    TensorPtr merged = withChanges(base, {change});
    if (!isDora)
        return {merged};
    const std::size_t axis = (call.text("dora") == "inputs") != isTransposed ? 1 : 0;
    merged = elementWise(Function::Multiply, {merged, magnitudeFactors(merged, call.inputs.back(), axis)});
    // The magnitudes are part of the change, so a weaker adapter is a step towards the whole result.
    if (strength != 1) {
        merged = elementWise(Function::Add, {elementWise(Function::Multiply, merged, strength),
                                             elementWise(Function::Multiply, base, 1 - strength)});
    }
    return {rounded(merged, base->dtype())};
}

} // namespace

Op mergeLoraOp()
{
    using enum OpArgument::Type;
    return {
        .name = "merge_lora",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description =
            "Adds a low-rank adapter to the weight of a linear layer, a convolution or an embedding: `base + "
            "scale * B @ A`, with `from: [base, A, B]`. The scale is never guessed: state `alpha` "
            "or `scale`, or list the tensor that holds alpha fourth.",
        .arguments =
            {{"alpha", Number, "The adapter's alpha; the scale is alpha over the rank."},
             {"scale", Number, "The scale itself."},
             {"strength", Number, "A further factor, to blend the adapter in.", 1},
             {"rslora", Boolean, "Divides alpha by the square root of the rank instead.", false},
             {"fan_in_fan_out", Boolean, "Whether the base is stored as `[in, out]`, as an embedding is.",
              false},
             {"dora",
              Text,
              "For DoRA, whose magnitudes are listed last: what there is one for. In PEFT it is `outputs`.",
              {},
              false,
              {"outputs", "inputs"}}},
        .example = {{{64, 32}, {4, 32}, {64, 4}}, "merge_lora: {alpha: 8}", {{64, 32}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
