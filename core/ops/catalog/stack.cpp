#include "core/ops/op.h"
#include "core/ops/parts.h"

namespace tensorgraft {

Op stackOp()
{
    using enum OpArgument::Type;
    return {
        .name = "stack",
        .group = Op::Group::MoveElements,
        .arity = Op::Arity::Join,
        .description = "Joins tensors of one shape along a new axis.",
        .arguments = {{"dim", Integer, "The position of the new axis.", 0},
                      {"over", Text, "Stacks across the values of this capture, in numeric order."}},
        .example = {{{8, 4}, {8, 4}}, "stack: {dim: 0}", {{2, 8, 4}}},
        .apply = [](const OpCall &call) { return Tensors{stacked(call.inputs, call.integer("dim"))}; },
        .invert = [](const OpCall &call) { return unstacked(call.input(), call.integer("dim")); },
    };
}

} // namespace tensorgraft
