#include "core/ops/op.h"
#include "core/ops/random.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {drawnLike(call, {.mean = call.number("mean"), .deviation = call.number("std")})};
}

} // namespace

Op normalOp()
{
    using enum OpArgument::Type;
    return {
        .name = "normal",
        .group = Op::Group::MakeValues,

        .description =
            "Makes a tensor of the same shape and dtype from a normal distribution. The values depend only "
            "on the recipe's `seed`, the key and the element's position. The input is not read.",
        .arguments = {{"std", Number, "The standard deviation.", 0.02}, {"mean", Number, "The mean.", 0}},
        .example = {{{10, 64}}, "normal: {std: 0.01}", {{10, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
