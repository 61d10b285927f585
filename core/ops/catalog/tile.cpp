#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const std::size_t axis = call.axis();
    const std::int64_t prefix = integerAtLeast(call, "prefix_tokens", 0);
    const std::int64_t present = call.input()->shape()[axis] - prefix;
    const std::int64_t wanted = sizeOrTargets(call, "size", axis) - prefix;
    if (present < 1 || wanted < present || wanted % present != 0) {
        throw Error(fmt::format("{} positions{} cannot be filled with whole copies of {}", wanted,
                                prefix > 0 ? " after the prefix" : "", present));
    }
    if (wanted == present)
        return {call.input()};
    const Tensors parts = splitInto(call.input(), axis, {prefix, present});
    return {concatenated({parts[0], repeated(parts[1], axis, wanted / present)}, axis)};
}

} // namespace

Op tileOp()
{
    using enum OpArgument::Type;
    return {
        .name = "tile",
        .group = Op::Group::Adapt,

        .description = "Repeats a whole table, after its prefix, up to a number of positions: one copy for "
                       "each frame of a video, say. A size that whole copies do not fill is a problem.",
        .arguments = {{"size", Integer,
                       "The number of positions, with the prefix. Left out, it is the target's."},
                      {"dim", Integer, "The axis of the tokens.", -2},
                      {"prefix_tokens", Integer, "The leading tokens that are not repeated.", 0}},
        .example = {{{1, 197, 64}}, "tile: {size: 785, prefix_tokens: 1}", {{1, 785, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
