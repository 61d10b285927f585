#include "core/ops/op.h"
#include "core/ops/parts.h"

namespace tensorgraft {

Op squeezeOp()
{
    using enum OpArgument::Type;
    return {
        .name = "squeeze",
        .group = Op::Group::MoveElements,

        .description = "Removes an axis of size one. Any other size is a problem.",
        .arguments = {{"dim", Integer, "The axis.", {}, true}},
        .example = {{{1, 197, 64}}, "squeeze: 0", {{197, 64}}},
        .apply = [](const OpCall &call) { return Tensors{withoutAxis(call.input(), call.integer("dim"))}; },
        .invert = [](const OpCall &call) { return Tensors{withAxis(call.input(), call.integer("dim"))}; },
    };
}

} // namespace tensorgraft
