#include "core/ops/op.h"
#include "core/ops/parts.h"

namespace tensorgraft {

Op unstackOp()
{
    using enum OpArgument::Type;
    return {
        .name = "unstack",
        .group = Op::Group::MoveElements,
        .arity = Op::Arity::Split,
        .description = "Makes one tensor of each position along an axis, without that axis.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"over", Text, "A new capture that numbers the parts, for `to` to use."}},
        .example = {{{2, 8, 4}}, "unstack: {dim: 0}", {{8, 4}, {8, 4}}},
        .apply = [](const OpCall &call) { return unstacked(call.input(), call.integer("dim")); },
        .invert = [](const OpCall &call) { return Tensors{stacked(call.inputs, call.integer("dim"))}; },
    };
}

} // namespace tensorgraft
