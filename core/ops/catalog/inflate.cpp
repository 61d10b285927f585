#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Keeps the table of weights small; real kernels are far below it.
constexpr std::int64_t maxDepth = 1 << 16;

/// Approximate rank pooling (Bilen et al., Action Recognition with Dynamic Image Networks), over the depth.
TensorPtr rankPoolingWeights(std::int64_t depth)
{
    const auto frames = static_cast<double>(depth);
    std::vector<double> weights(depth);
    double harmonicTail = 0;
    for (std::int64_t frame = depth; frame >= 1; --frame) {
        harmonicTail += 1 / static_cast<double>(frame);
        weights[frame - 1] =
            (2 * static_cast<double>(depth - frame + 1) - (frames + 1) * harmonicTail) / frames;
    }
    return tensorInMemory(DType::Float64, {depth}, weights.data());
}

Tensors apply(const OpCall &call)
{
    const TensorPtr &kernel = call.input();
    const auto added =
        call.target() && !call.has("dim") ? addedAxis(kernel->shape(), call.target()->shape()) : std::nullopt;
    const std::size_t axis = added ? *added : resolveAxis(call.integer("dim"), kernel->rank() + 1);
    const auto dim = static_cast<std::int64_t>(axis);
    // By the count, which a later permutation does not change.
    const bool isSettled = !call.has("depth") && call.target() && kernel->count() > 0 &&
                           call.target()->count() % kernel->count() == 0;
    const std::int64_t depth = isSettled ? call.target()->count() / kernel->count() : call.integer("depth");
    if (depth < 1 || depth > maxDepth)
        throw Error(fmt::format("the depth must be between 1 and {}, and is {}", maxDepth, depth));

    const std::string &mode = call.text("mode");
    if (mode == "central" || mode == "last") {
        const std::int64_t position = mode == "last" ? depth - 1 : depth / 2;
        const auto zeros = [&](std::int64_t frames) {
            return constantTensor(kernel->dtype(), withSizes(kernel->shape(), axis, 0, {frames}), 0);
        };
        return {concatenated({zeros(position), withAxis(kernel, dim), zeros(depth - position - 1)}, axis)};
    }
    const TensorPtr frames = repeated(withAxis(widened(kernel), dim), axis, depth);
    if (mode == "average")
        return {rounded(elementWise(Function::Divide, frames, static_cast<double>(depth)), kernel->dtype())};
    const TensorPtr weights =
        reshaped(rankPoolingWeights(depth), withSizes(Shape(kernel->rank(), 1), axis, 0, {depth}));
    return {
        rounded(elementWise(Function::Multiply, {frames, cast(weights, frames->dtype())}), kernel->dtype())};
}

} // namespace

Op inflateOp()
{
    using enum OpArgument::Type;
    return {
        .name = "inflate",
        .group = Op::Group::Adapt,

        .description = "Gives a kernel a new axis of time, so that an image model starts a video model.",
        .arguments = {{"dim", Integer,
                       "The position of the new axis: 2 for `[out, in, H, W]`, and 0 for `[H, W, in, out]`. "
                       "May be left out when only one fits the target."},
                      {"depth", Integer, "The size of the new axis. Left out, it is the target's."},
                      {"mode",
                       Text,
                       "`central` and `last` put the kernel at frame `depth // 2` or at the last, with zeros "
                       "elsewhere. `average` puts it in every frame, divided by the depth. `arp` also "
                       "weights the frames by approximate rank pooling, as Scenic does.",
                       "central",
                       false,
                       {"central", "last", "average", "arp"}}},
        .example = {{{32, 3, 16, 16}}, "inflate: {dim: 2, depth: 2, mode: central}", {{32, 3, 2, 16, 16}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
