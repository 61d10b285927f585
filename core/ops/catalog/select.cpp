#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/tensor/views.h"

namespace tensorgraft {
namespace {

std::vector<std::int64_t> indicesOf(const OpCall &call)
{
    std::vector<std::int64_t> indices = call.integers("indices");
    for (std::int64_t &index : indices)
        index = resolveIndex(index, call.input()->shape(), call.axis());
    return indices;
}

Tensors apply(const OpCall &call)
{
    return {selected(call.input(), call.axis(), indicesOf(call))};
}

Tensors invert(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    std::vector<std::int64_t> order = call.integers("indices");
    for (std::int64_t &index : order)
        index += index < 0 ? size : 0;
    const auto inverse = inverseOrder(order);
    if (!inverse || std::ssize(order) != size ||
        (call.target() && call.target()->shape() != call.input()->shape()))
        throw Error("only a selection that names every position once can be undone");
    if (!call.target()) {
        call.tell({Diagnostic::Severity::Problem, "ambiguous",
                   "the selection is taken to have kept every position, but a longer original fits too; "
                   "give the original with --target"});
    }
    return {selected(call.input(), call.axis(), *inverse)};
}

} // namespace

Op selectOp()
{
    using enum OpArgument::Type;
    return {
        .name = "select",
        .group = Op::Group::MoveElements,

        .description = "Picks positions along an axis, in any order and as often as wanted, as "
                       "`torch.index_select` does. `--reverse` undoes a selection that only reorders, which "
                       "the original or the stamp of the conversion must confirm.",
        .arguments = {{"indices", Integers, "The positions; a negative one counts from the end.", {}, true},
                      {"dim", Integer, "The axis.", 0}},
        .example = {{{1000, 64}}, "select: {dim: 0, indices: [7, 3, -1]}", {{3, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
