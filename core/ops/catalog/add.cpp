#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"

namespace tensorgraft {
namespace {

template <Function function>
Tensors withAmount(const OpCall &call)
{
    return {
        rounded(elementWise(function, call.input(), operandNumber(call, "amount")), call.input()->dtype())};
}

} // namespace

Op addOp()
{
    using enum OpArgument::Type;
    return {
        .name = "add",
        .group = Op::Group::Arithmetic,

        .description = "Adds a number, as for a norm that stores its weight less one. `--reverse` subtracts, "
                       "which undoes it up to rounding.",
        .arguments = {{"amount", Number, "The number.", {}, true}},
        .example = {{{64}}, "add: 1", {{64}}},
        .apply = withAmount<Function::Add>,
        .invert = withAmount<Function::Subtract>,
    };
}

} // namespace tensorgraft
