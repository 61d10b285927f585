#include "core/ops/op.h"
#include "core/tensor/views.h"

#include <numeric>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    TensorPtr tensor = call.input();
    for (const std::int64_t dim : call.integers("dims")) {
        const std::size_t axis = resolveAxis(dim, tensor->rank());
        if (tensor->count() == 0)
            continue;
        std::vector<std::int64_t> backwards(tensor->shape()[axis]);
        std::iota(backwards.rbegin(), backwards.rend(), 0);
        tensor = selected(tensor, axis, std::move(backwards));
    }
    return {tensor};
}

} // namespace

Op flipOp()
{
    return {
        .name = "flip",
        .group = Op::Group::MoveElements,
        .description =
            "Reverses the order along some axes, as `torch.flip` does. It turns a kernel round, or "
            "RGB into BGR.",
        .arguments = {{"dims", OpArgument::Type::Integers, "The axes.", {}, true}},
        .example = {{{16, 8, 3, 3}}, "flip: [2, 3]", {{16, 8, 3, 3}}},
        .apply = apply,
        .invert = apply,
    };
}

} // namespace tensorgraft
