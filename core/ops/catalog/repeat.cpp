#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    const std::int64_t wanted = targetSize(call, call.axis()).value_or(0);
    const bool isSettled = !call.has("times") && size > 0 && wanted > 0 && wanted % size == 0;
    const std::int64_t times = isSettled ? wanted / size : integerAtLeast(call, "times", 1);
    return {repeated(call.input(), call.axis(), times, call.flag("each"))};
}

Tensors invert(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    const Shape &original = call.has("times") ? call.input()->shape() : call.original().shape();
    const std::int64_t times =
        call.has("times")
            ? integerAtLeast(call, "times", 1)
            : size / std::max<std::int64_t>(original[resolveAxis(call.integer("dim"), original.size())], 1);
    return {
        sliced(call.input(), call.axis(), 0, equalSizes(size, times).front(), call.flag("each") ? times : 1)};
}

} // namespace

Op repeatOp()
{
    using enum OpArgument::Type;
    return {
        .name = "repeat",
        .group = Op::Group::MoveElements,

        .description = "Repeats a tensor along an axis. `--reverse` keeps the first copy.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"times", Integer, "The number of copies. Left out, as many as fill the target."},
                      {"each", Boolean,
                       "Repeats each position in place (a a b b), and not the whole (a b a b).", false}},
        .example = {{{2, 64}}, "repeat: {dim: 0, times: 4, each: true}", {{8, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
