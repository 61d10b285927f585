#include "core/ops/op.h"
#include "core/ops/simple_arithmetic.h"

namespace tensorgraft {

Op negateOp()
{
    return {
        .name = "negate",
        .group = Op::Group::Arithmetic,
        .description = "Changes the sign of each element.",
        .example = {{{8, 4}}, "negate", {{8, 4}}},
        .apply = applyFunction<Function::Negate>,
        .invert = applyFunction<Function::Negate>,
    };
}

} // namespace tensorgraft
