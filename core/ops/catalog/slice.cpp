#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/tensor/sliced_early.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Like an index, but it may be the end of the axis.
std::int64_t boundOf(const OpCall &call, std::string_view name, std::int64_t fallback)
{
    if (!call.has(name))
        return fallback;
    const std::int64_t size = call.input()->shape()[call.axis()];
    const std::int64_t bound = call.integer(name);
    if (bound < -size || bound > size) {
        throw Error(fmt::format("'{}' is {}, but axis {} of {} has only {} positions", name, bound,
                                call.axis(), formatShape(call.input()->shape()), size));
    }
    return bound < 0 ? bound + size : bound;
}

Tensors apply(const OpCall &call)
{
    const std::int64_t start = boundOf(call, "start", 0);
    const std::int64_t stop = boundOf(call, "stop", call.input()->shape()[call.axis()]);
    const std::int64_t step = integerAtLeast(call, "step", 1);
    if (stop < start)
        throw Error(fmt::format("the slice would stop at position {}, before its start at {}", stop, start));
    return {slicedEarly(call.input(), call.axis(), start, stop == start ? 0 : (stop - start - 1) / step + 1,
                        step)};
}

} // namespace

Op sliceOp()
{
    using enum OpArgument::Type;
    return {
        .name = "slice",
        .group = Op::Group::MoveElements,

        .description = "Keeps a range of positions along an axis, as `[start:stop:step]` does in Python. A "
                       "bound outside the axis is a problem, where Python would move it.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"start", Integer, "The first position kept; a negative one counts from the end.", 0},
                      {"stop", Integer, "The first position not kept, likewise. Left out, it is the end."},
                      {"step", Integer, "A positive distance between the positions kept.", 1}},
        .example = {{{1000, 64}}, "slice: {dim: 0, start: 0, stop: 10}", {{10, 64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
