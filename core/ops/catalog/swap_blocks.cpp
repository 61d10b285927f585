#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Block i of the result is block `order[i]` of the input.
TensorPtr reordered(const OpCall &call, const std::vector<std::int64_t> &order,
                    const std::vector<std::int64_t> &sizes)
{
    const Tensors blocks = splitInto(call.input(), call.axis(), sizes);
    Tensors moved;
    for (const std::int64_t index : order)
        moved.push_back(blocks[index]);
    return concatenated(moved, call.axis());
}

std::vector<std::int64_t> sizesOf(const OpCall &call)
{
    const std::vector<std::int64_t> order = call.integers("order");
    if (!inverseOrder(order))
        throw Error(
            fmt::format("the order {} does not name each block once, counting from 0", formatShape(order)));
    if (!call.has("sizes"))
        return equalSizes(call.input()->shape()[call.axis()], order.size());
    if (call.integers("sizes").size() != order.size())
        throw Error("'sizes' and 'order' must be equally long");
    return call.integers("sizes");
}

Tensors apply(const OpCall &call)
{
    return {reordered(call, call.integers("order"), sizesOf(call))};
}

Tensors invert(const OpCall &call)
{
    const std::vector<std::int64_t> sizes = sizesOf(call);
    std::vector<std::int64_t> movedSizes = call.integers("order");
    for (std::int64_t &entry : movedSizes)
        entry = sizes[entry];
    return {reordered(call, *inverseOrder(call.integers("order")), movedSizes)};
}

} // namespace

Op swapBlocksOp()
{
    using enum OpArgument::Type;
    return {
        .name = "swap_blocks",
        .group = Op::Group::MoveElements,

        .description = "Cuts an axis into blocks and puts them in another order. It swaps a fused gate and "
                       "up projection, or a scale and a shift, and reorders the gates of a recurrent layer.",
        .arguments = {{"order", Integers, "The block that goes to each position.", Value::List{1, 0}},
                      {"dim", Integer, "The axis.", 0},
                      {"sizes", Integers, "The blocks' sizes before the move. Left out, they are equal."}},
        .example = {{{128, 32}}, "swap_blocks: {order: [0, 2, 1, 3], dim: 0}", {{128, 32}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
