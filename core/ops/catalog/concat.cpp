#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

std::vector<std::int64_t> sizesAlong(const Tensors &tensors, std::size_t axis)
{
    std::vector<std::int64_t> sizes;
    for (const TensorPtr &tensor : tensors)
        sizes.push_back(tensor->shape()[resolveAxis(static_cast<std::int64_t>(axis), tensor->rank())]);
    return sizes;
}

Tensors apply(const OpCall &call)
{
    const std::vector<std::int64_t> sizes = sizesAlong(call.inputs, call.axis());
    if (call.has("sizes") && call.integers("sizes") != sizes)
        throw Error(fmt::format("the parts have the sizes {}, not {}", formatShape(sizes),
                                formatShape(call.integers("sizes"))));
    return {concatenated(call.inputs, call.axis())};
}

Tensors invert(const OpCall &call)
{
    const std::size_t axis = call.axis();
    if (call.has("sizes"))
        return splitInto(call.input(), axis, call.integers("sizes"));
    if (!call.targets.empty())
        return splitInto(call.input(), axis, sizesAlong(call.targets, axis));
    const std::int64_t size = call.input()->shape()[axis];
    if (call.outputCount == 0 || size % static_cast<std::int64_t>(call.outputCount) != 0)
        call.original();
    if (call.outputCount > 1 && size > 0) {
        call.tell({Diagnostic::Severity::Problem, "ambiguous",
                   "the parts are taken to have been equal, but other sizes fit too; "
                   "state `sizes` or give the original with --target"});
    }
    return splitInto(call.input(), axis, equalSizes(size, call.outputCount));
}

} // namespace

Op concatOp()
{
    using enum OpArgument::Type;
    return {
        .name = "concat",
        .group = Op::Group::MoveElements,
        .arity = Op::Arity::Join,
        .description = "Joins the tensors of `from` along an axis that they have. `--reverse` needs `sizes`, "
                       "the original, or the stamp of the conversion to know where to cut.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"sizes", Integers,
                       "The size that each part must have; tells `--reverse` where to cut."},
                      {"over", Text, "Joins across the values of this capture instead, in numeric order."}},
        .example = {{{64, 32}, {16, 32}}, "concat: {dim: 0}", {{80, 32}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
