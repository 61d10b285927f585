#include "core/ops/op.h"
#include "core/ops/simple_arithmetic.h"

namespace tensorgraft {

Op logOp()
{
    return {
        .name = "log",
        .group = Op::Group::Arithmetic,
        .description = "Takes the natural logarithm of each element. One that is not positive is "
                       "a problem. `--reverse` raises e to each.",
        .example = {{{8, 4}}, "log", {{8, 4}}},
        .apply = applyFunction<Function::Log>,
        .invert = applyFunction<Function::Exp>,
    };
}

} // namespace tensorgraft
