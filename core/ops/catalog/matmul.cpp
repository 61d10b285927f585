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
    expectInputs(call, 2, 2, "[left, right]");
    const Shape &left = call.inputs[0]->shape();
    const Shape &right = call.inputs[1]->shape();
    if (left.empty() || right.empty() || left.back() != right.front())
        throw Error(fmt::format("the last axis of {} is not as long as the first of {}", formatShape(left),
                                formatShape(right)));
    const Tensors wide = widenedAlike(call.inputs);
    const TensorPtr product =
        matrixProduct(reshaped(wide[0], {elementCount(left, 0, left.size() - 1), left.back()}),
                      reshaped(wide[1], {right.front(), elementCount(right, 1, right.size())}));
    const TensorPtr result =
        reshaped(product, withSizes(left, left.size() - 1, 1, Shape(right.begin() + 1, right.end())));
    const DType dtype = call.input()->dtype();
    return {dtype == call.inputs[1]->dtype() ? rounded(result, dtype) : result};
}

} // namespace

Op matmulOp()
{
    return {
        .name = "matmul",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,
        .description =
            "Multiplies two tensors along the last axis of the first and the first axis of the second. "
            "It makes one layer of two, or takes a norm's bias through the next layer. Tensors of "
            "different dtypes give float32, or float64 when one is.",
        .example = {{{8, 4}, {4, 16}}, "matmul", {{8, 16}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
