#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const TensorPtr &kernel = call.input();
    const std::size_t axis = call.axis();
    const std::int64_t size = kernel->shape()[axis];
    const std::int64_t from = call.has("from_channels") ? integerAtLeast(call, "from_channels", 1) : size;
    if (size == 0 || size % from != 0)
        throw Error(fmt::format("axis {} of {} does not hold groups of {} channels", axis,
                                formatShape(kernel->shape()), from));
    const std::int64_t groups = size / from;
    const std::int64_t to = sizeOrTargets(call, "channels", axis) / (call.has("channels") ? 1 : groups);
    if (to < 1)
        throw Error("there must be at least one channel");
    if (to == from)
        return {kernel};

    const TensorPtr grouped = reshaped(widened(kernel), withSizes(kernel->shape(), axis, 1, {groups, from}));
    const TensorPtr adapted =
        to == 1 ? summed(grouped, axis + 1, axis + 2)
                : elementWise(Function::Multiply,
                              sliced(repeated(grouped, axis + 1, (to - 1) / from + 1), axis + 1, 0, to),
                              static_cast<double>(from) / static_cast<double>(to));
    return {rounded(reshaped(adapted, withSizes(kernel->shape(), axis, 1, {groups * to})), kernel->dtype())};
}

} // namespace

Op adaptInputChannelsOp()
{
    using enum OpArgument::Type;
    return {
        .name = "adapt_input_channels",
        .group = Op::Group::Adapt,

        .description = "Fits a first convolution to another number of input channels, as timm's "
                       "`adapt_input_conv` does. For one channel it sums the present ones. For more it "
                       "repeats them, and scales by the old count over the new.",
        .arguments = {{"channels", Integer, "The new number. Left out, it is the target's."},
                      {"dim", Integer, "The axis of the input channels: -2 for a `[H, W, in, out]` kernel.",
                       1},
                      {"from_channels", Integer,
                       "The image's channels, when the axis holds several groups of them, as in a "
                       "space-to-depth stem."}},
        .example = {{{64, 3, 7, 7}}, "adapt_input_channels: 1", {{64, 1, 7, 7}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
