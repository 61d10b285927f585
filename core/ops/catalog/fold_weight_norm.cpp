#include "core/ops/arguments.h"
#include "core/ops/element_wise.h"
#include "core/ops/op.h"
#include "core/ops/weight_norm.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// The magnitudes, with an axis for each of the directions'.
TensorPtr magnitudesOf(const OpCall &call)
{
    const TensorPtr g = widened(call.inputs[0]);
    const Shape &shape = call.inputs[1]->shape();
    Shape aligned(shape.size(), 1);
    if (call.has("dim")) {
        const std::size_t axis = resolveAxis(call.integer("dim"), shape.size());
        aligned[axis] = shape[axis];
    } else if (g->rank() == shape.size()) {
        aligned = g->shape();
    }
    if (!holdsMagnitudes(aligned, shape) || elementCount(aligned) != g->count() ||
        (g->rank() == shape.size() && g->shape() != aligned)) {
        throw Error(
            fmt::format("{} does not hold a magnitude for each position along one axis of {}; 'from' is "
                        "[g, v], and a flat g needs 'dim'",
                        formatShape(g->shape()), formatShape(shape)));
    }
    return reshaped(g, aligned);
}

Tensors apply(const OpCall &call)
{
    expectInputs(call, 2, 2, "[g, v]");
    return {foldedWeightNorm(magnitudesOf(call), call.inputs[1])};
}

} // namespace

Op foldWeightNormOp()
{
    using enum OpArgument::Type;
    return {
        .name = "fold_weight_norm",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,

        .description = "Makes the plain weight `g * v / norm(v)` of a weight-normalised layer, with `from: "
                       "[g, v]`. The norm is over every axis along which `g` has size one.",
        .arguments = {{"dim", Integer,
                       "The axis that has a magnitude for each position; needed only when `g` is flat."}},
        .example = {{{16, 1, 1}, {16, 8, 3}}, "fold_weight_norm", {{16, 8, 3}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
