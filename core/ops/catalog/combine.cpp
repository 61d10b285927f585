#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const std::string &operation = call.text("operation");
    if (call.inputs.size() < 2 && !call.has("over"))
        throw Error("there must be at least two tensors to combine");
    if (call.inputs.size() == 1)
        return call.inputs;
    const Function function = operation == "subtract"   ? Function::Subtract
                              : operation == "multiply" ? Function::Multiply
                              : operation == "divide"   ? Function::Divide
                                                        : Function::Add;
    TensorPtr result = elementWise(function, call.inputs);
    if (operation == "mean")
        result = elementWise(Function::Divide, result, static_cast<double>(call.inputs.size()));
    const DType first = call.input()->dtype();
    const bool areAlike = std::ranges::count(call.inputs, first, &Tensor::dtype) == std::ssize(call.inputs);
    return {areAlike ? rounded(result, first) : result};
}

} // namespace

Op combineOp()
{
    using enum OpArgument::Type;
    return {
        .name = "combine",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description = "Combines the tensors of `from` element by element, from the left, with broadcasting. "
                       "Tensors of different dtypes give float32, or float64 when one is.",
        .arguments =
            {{"operation", Text, "What to do.", {}, true, {"add", "subtract", "multiply", "divide", "mean"}},
             {"over", Text, "Combines across the values of this capture instead, in numeric order."}},
        .example = {{{8, 4}, {4}}, "combine: add", {{8, 4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
