#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const TensorPtr &kernel = call.input();
    const auto removed =
        call.target() && !call.has("dim") ? addedAxis(call.target()->shape(), kernel->shape()) : std::nullopt;
    const std::size_t axis = removed ? *removed : call.axis();
    const std::string &mode = call.text("mode");
    const TensorPtr frame = mode == "central" ? sliced(kernel, axis, kernel->shape()[axis] / 2, 1)
                            : mode == "sum"   ? summed(kernel, axis, axis + 1)
                                              : averaged(kernel, axis);
    return {rounded(withoutAxis(frame, static_cast<std::int64_t>(axis)), kernel->dtype())};
}

} // namespace

Op deflateOp()
{
    using enum OpArgument::Type;
    return {
        .name = "deflate",
        .group = Op::Group::Adapt,

        .description = "Removes a kernel's axis of time, so that a video model starts an image model.",
        .arguments = {{"dim", Integer, "The axis. May be left out when only one fits the target."},
                      {"mode",
                       Text,
                       "`mean` or `sum` over the frames, or `central` for frame `depth // 2` alone. `sum` "
                       "keeps the response to a still video.",
                       "mean",
                       false,
                       {"mean", "sum", "central"}}},
        .example = {{{32, 3, 2, 16, 16}}, "deflate: {dim: 2, mode: sum}", {{32, 3, 16, 16}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
