#include "core/ops/op.h"
#include "core/ops/simple_arithmetic.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    return {finishReduction(call, averaged(call.input(), call.axis()))};
}

} // namespace

Op meanOp()
{
    return {
        .name = "mean",
        .group = Op::Group::Arithmetic,
        .description = "Averages the elements along an axis.",
        .arguments = reductionArguments(),
        .example = {{{8, 4}}, "mean: {dim: 0}", {{4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
