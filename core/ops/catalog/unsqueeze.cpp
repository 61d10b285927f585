#include "core/ops/op.h"
#include "core/ops/parts.h"

namespace tensorgraft {

Op unsqueezeOp()
{
    using enum OpArgument::Type;
    return {
        .name = "unsqueeze",
        .group = Op::Group::MoveElements,

        .description = "Adds an axis of size one.",
        .arguments = {{"dim", Integer, "The position of the new axis; -1 makes it the last.", {}, true}},
        .example = {{{197, 64}}, "unsqueeze: 0", {{1, 197, 64}}},
        .apply = [](const OpCall &call) { return Tensors{withAxis(call.input(), call.integer("dim"))}; },
        .invert = [](const OpCall &call) { return Tensors{withoutAxis(call.input(), call.integer("dim"))}; },
    };
}

} // namespace tensorgraft
