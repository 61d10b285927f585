#include "core/ops/op.h"
#include "core/ops/twin_check.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const TensorPtr &first = call.input();
    const Diagnostic problem{
        Diagnostic::Severity::Problem, "untied",
        call.has("over")
            ? fmt::format("{}: its copies have different values, so all but the first would be lost; they "
                          "may come from different saves",
                          call.key)
            : fmt::format(
                  "{}: the tensors that are tied to make it have different values, so all but the first "
                  "would be lost; use a target that does not tie them",
                  call.key),
        call.key};
    TensorPtr result = first;
    for (const TensorPtr &other : call.inputs) {
        if (other->shape() != first->shape())
            throw Error(fmt::format("{} cannot be tied to {}", describe(*other), describe(*first)));
        // A copy that was cast equals its original in the narrower dtype.
        const DType dtype = bitsOf(other->dtype()) < bitsOf(first->dtype()) ? other->dtype() : first->dtype();
        if (first->hasData() && other->hasData())
            result = checkingTwins(result, cast(first, dtype), cast(other, dtype), problem);
    }
    return {result};
}

Tensors invert(const OpCall &call)
{
    if (call.outputCount == 0)
        throw Error("nothing tells how many copies there were");
    return Tensors(call.outputCount, call.input());
}

} // namespace

Op tieOp()
{
    return {
        .name = "tie",
        .group = Op::Group::MoveElements,
        .arity = Op::Arity::Join,
        .description =
            "Makes one tensor of several equal ones, for a model that ties them. Values that differ "
            "are a problem (`untied`); where that is allowed, the first tensor is kept.",
        .arguments = {{"over", OpArgument::Type::Text, "Ties across the values of this capture instead."}},
        .example = {{{50, 8}, {50, 8}}, "tie", {{50, 8}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
