#include "core/ops/arguments.h"
#include "core/ops/element_wise.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const bool isWeight = call.text("into") == "weight";
    expectInputs(call, 4, 5,
                 "the norm's [weight, bias, running_mean, running_var], and then the layer's own tensor");
    const Tensors &in = call.inputs;
    for (std::size_t i = 0; i < (isWeight ? 4 : in.size()); ++i) {
        if (in[i]->rank() != 1 || in[i]->shape() != in[0]->shape())
            throw Error(fmt::format("{} and {} are not vectors of one length", formatShape(in[0]->shape()),
                                    formatShape(in[i]->shape())));
    }
    const TensorPtr deviation =
        elementWise(Function::SquareRoot, {elementWise(Function::Add, in[3], operandNumber(call, "eps"))});
    const TensorPtr factor = elementWise(Function::Divide, {in[0], deviation});
    if (!isWeight) {
        const TensorPtr centred = in.size() == 5 ? elementWise(Function::Subtract, {in[4], in[2]})
                                                 : elementWise(Function::Negate, {in[2]});
        return {
            rounded(elementWise(Function::Add, {elementWise(Function::Multiply, {centred, factor}), in[1]}),
                    in[1]->dtype())};
    }
    if (in.size() == 4)
        return {rounded(factor, in[0]->dtype())};
    const std::size_t axis = resolveAxis(call.integer("dim"), in[4]->rank());
    if (in[4]->shape()[axis] != factor->count())
        throw Error(fmt::format("the norm has {} channels, and axis {} of {} has not", factor->count(), axis,
                                formatShape(in[4]->shape())));
    Shape aligned(in[4]->rank(), 1);
    aligned[axis] = factor->count();
    return {rounded(elementWise(Function::Multiply, {in[4], reshaped(factor, aligned)}), in[4]->dtype())};
}

} // namespace

Op foldBatchNormOp()
{
    using enum OpArgument::Type;
    return {
        .name = "fold_batch_norm",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description =
            "Makes the weight or the bias of a layer that does the work of the batch norm after it too. "
            "`from` lists the norm's weight, bias, running mean and running variance, and then the "
            "layer's weight, or its bias if it has one. From the norm alone, it makes a scale or a shift.",
        .arguments = {{"into", Text, "Which of the two to make.", {}, true, {"weight", "bias"}},
                      {"eps", Number, "The norm's epsilon.", 1e-5},
                      {"dim", Integer, "The weight's axis of output channels.", 0}},
        .example = {{{16}, {16}, {16}, {16}, {16, 8, 3}}, "fold_batch_norm: weight", {{16, 8, 3}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
