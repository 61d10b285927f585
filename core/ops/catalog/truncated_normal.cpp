#include "core/ops/op.h"
#include "core/ops/random.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {
        drawnLike(call, {call.number("mean"), call.number("std"), call.number("low"), call.number("high")})};
}

} // namespace

Op truncatedNormalOp()
{
    using enum OpArgument::Type;
    return {
        .name = "truncated_normal",
        .group = Op::Group::MakeValues,

        .description =
            "As `normal`, but only with values between two bounds. As in `torch.nn.init.trunc_normal_`, the "
            "bounds are values, not multiples of the deviation.",
        .arguments = {{"std", Number, "The standard deviation before truncation.", 0.02},
                      {"mean", Number, "The mean before truncation.", 0},
                      {"low", Number, "The lower bound.", -2},
                      {"high", Number, "The upper bound.", 2}},
        .example = {{{10, 64}}, "truncated_normal: {std: 0.02, low: -0.04, high: 0.04}", {{10, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
