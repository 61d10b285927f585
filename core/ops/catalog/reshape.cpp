#include "core/ops/op.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    Shape shape = !call.has("shape") && call.target() ? call.target()->shape() : call.integers("shape");
    const std::string asked = formatShape(shape);
    if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
        *free = 1;
        if (std::ranges::count(shape, -1) > 0)
            throw Error(fmt::format("{} has more than one -1", asked));
        const std::int64_t others = elementCount(shape);
        if (others == 0 || call.input()->count() % others != 0)
            throw Error(fmt::format("{} does not divide into {}", formatShape(call.input()->shape()), asked));
        *free = call.input()->count() / others;
    }
    return {reshaped(call.input(), shape)};
}

Tensors invert(const OpCall &call)
{
    return {reshaped(call.input(), call.original().shape())};
}

} // namespace

Op reshapeOp()
{
    return {
        .name = "reshape",
        .group = Op::Group::MoveElements,
        .description = "Gives the same elements, in the same order, another shape.",
        .arguments = {{"shape", OpArgument::Type::Integers,
                       "One size may be -1. Left out, it is the target's."}},
        .example = {{{12, 64, 768}}, "reshape: [-1, 768]", {{768, 768}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
