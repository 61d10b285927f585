#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"

namespace tensorgraft {
namespace {

TensorPtr withFactor(const OpCall &call, Function function)
{
    return rounded(elementWise(function, call.input(), operandNumber(call, "factor")), call.input()->dtype());
}

Tensors apply(const OpCall &call)
{
    return {withFactor(call, Function::Multiply)};
}

Tensors invert(const OpCall &call)
{
    if (call.number("factor") == 0)
        throw Error("a factor of 0 cannot be undone");
    return {withFactor(call, Function::Divide)};
}

} // namespace

Op scaleOp()
{
    using enum OpArgument::Type;
    return {
        .name = "scale",
        .group = Op::Group::Arithmetic,

        .description = "Multiplies by a number. `--reverse` divides, which undoes it up to rounding.",
        .arguments = {{"factor", Number, "The number.", {}, true}},
        .example = {{{8, 4}}, "scale: 0.5", {{8, 4}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
