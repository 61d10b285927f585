#include "core/ops/op.h"
#include "core/ops/rounded.h"

namespace tensorgraft {
namespace {

std::vector<std::size_t> orderOf(const OpCall &call)
{
    std::vector<std::size_t> order;
    for (const std::int64_t dim : call.integers("order"))
        order.push_back(resolveAxis(dim, call.input()->rank()));
    return order;
}

Tensors apply(const OpCall &call)
{
    return {permutedEarly(call.input(), orderOf(call))};
}

Tensors invert(const OpCall &call)
{
    const std::vector<std::size_t> order = orderOf(call);
    std::vector<std::size_t> inverse(order.size());
    for (std::size_t axis = 0; axis < order.size(); ++axis)
        inverse[axis] = std::ranges::find(order, axis) - order.begin();
    return {permutedEarly(call.input(), inverse)};
}

} // namespace

Op permuteOp()
{
    return {
        .name = "permute",
        .group = Op::Group::MoveElements,
        .description = "Reorders the axes, as `torch.permute` does. `[1, 0]` transposes a matrix.",
        .arguments =
            {{"order", OpArgument::Type::Integers, "The axis that goes to each position.", {}, true}},
        .example = {{{16, 16, 3, 768}}, "permute: [3, 2, 0, 1]", {{768, 3, 16, 16}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
