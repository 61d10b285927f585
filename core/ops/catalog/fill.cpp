#include "core/ops/arguments.h"
#include "core/ops/op.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {filledWith(call.argument("value"), call.input()->dtype(), call.input()->shape())};
}

} // namespace

Op fillOp()
{
    using enum OpArgument::Type;
    return {
        .name = "fill",
        .group = Op::Group::MakeValues,

        .description =
            "Makes a tensor of the same shape and dtype with one value everywhere. The input is not read.",
        .arguments =
            {{"value", Any, "A number, `true` or `false`, which the dtype must be able to hold.", {}, true}},
        .example = {{{64}}, "fill: 1", {{64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
