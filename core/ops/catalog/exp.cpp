#include "core/ops/op.h"
#include "core/ops/simple_arithmetic.h"

namespace tensorgraft {

Op expOp()
{
    return {
        .name = "exp",
        .group = Op::Group::Arithmetic,
        .description = "Raises e to each element. `--reverse` takes the logarithm.",
        .example = {{{8, 4}}, "exp", {{8, 4}}},
        .apply = applyFunction<Function::Exp>,
        .invert = applyFunction<Function::Log>,
    };
}

} // namespace tensorgraft
