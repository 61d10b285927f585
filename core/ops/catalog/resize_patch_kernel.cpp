#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/grids.h"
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
    if (axis + 2 > kernel->rank())
        throw Error(fmt::format("{} has no two axes from axis {} on", formatShape(kernel->shape()), axis));
    const auto patchOf = [&](const Tensor &tensor) {
        return Shape{tensor.shape()[axis], tensor.shape()[axis + 1]};
    };
    const Shape from = patchOf(*kernel);
    // After a later permutation, the target's patch would lie on other axes.
    if (!call.target() || call.target()->rank() != kernel->rank() ||
        withSizes(call.target()->shape(), axis, 2, from) != kernel->shape())
        call.argument("size");
    const Shape to = call.has("size") ? gridArgument(call, "size", 2) : patchOf(*call.target());
    if (to == from)
        return {kernel};

    const compute::Interpolation how = interpolationOf(call.text("mode"), false, call.flag("antialias"), 2);
    const TensorPtr unitImages =
        reshaped(identityMatrix(elementCount(from)), {elementCount(from), from[0], from[1]});
    const TensorPtr resize =
        reshaped(interpolated(unitImages, 1, to, how), {elementCount(from), elementCount(to)});
    const TensorPtr flat =
        reshaped(widened(kernel), withSizes(kernel->shape(), axis, 2, {elementCount(from)}));
    const TensorPtr mapped = mappedAlong(flat, axis, pseudoInverse(permuted(resize, {1, 0})));
    return {rounded(reshaped(mapped, withSizes(kernel->shape(), axis, 2, to)), kernel->dtype())};
}

} // namespace

Op resizePatchKernelOp()
{
    using enum OpArgument::Type;
    return {
        .name = "resize_patch_kernel",
        .group = Op::Group::Adapt,

        .description = "Resizes a patch embedding's kernel so that a resized patch gives the tokens that the "
                       "original gave, as nearly as it can. It multiplies by the pseudo-inverse of the "
                       "resizing, as timm's `resample_patch_embed` does.",
        .arguments = {{"size", Any,
                       "The new patch, `[height, width]` or one number. Left out, it is the target's."},
                      {"dim", Integer,
                       "The axis of the height, which the width follows: 0 for a `[H, W, in, out]` kernel.",
                       -2},
                      {"mode", Text, "How images are resized.", "bicubic", false, {"bicubic", "bilinear"}},
                      {"antialias", Boolean, "Whether they are antialiased.", true}},
        .example = {{{32, 3, 16, 16}}, "resize_patch_kernel: {size: 8}", {{32, 3, 8, 8}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
