#pragma once

#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"

// What the ops that are one function, or one reduction, have in common.
namespace tensorgraft {

template <Function function>
Tensors applyFunction(const OpCall &call)
{
    return {rounded(elementWise(function, call.inputs), call.input()->dtype())};
}

inline std::vector<OpArgument> reductionArguments()
{
    return {{"dim", OpArgument::Type::Integer, "The axis.", {}, true},
            {"keepdim", OpArgument::Type::Boolean, "Whether the axis stays, with size one.", false}};
}

/// `reduced` still has the axis, and a wide dtype.
inline TensorPtr finishReduction(const OpCall &call, const TensorPtr &reduced)
{
    return rounded(call.flag("keepdim") ? reduced : withoutAxis(reduced, call.integer("dim")),
                   call.input()->dtype());
}

} // namespace tensorgraft
