#include "core/ops/op.h"
#include "core/ops/simple_arithmetic.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {finishReduction(call, summed(call.input(), call.axis(), call.axis() + 1))};
}

} // namespace

Op sumOp()
{
    return {
        .name = "sum",
        .group = Op::Group::Arithmetic,
        .description = "Adds up the elements along an axis.",
        .arguments = reductionArguments(),
        .example = {{{8, 4}}, "sum: {dim: 0}", {{4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
