#include "core/ops/element_wise.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"

#include <cmath>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    constexpr double largest = 8;
    const double exponent = call.number("exponent");
    if (exponent == 0 || std::abs(exponent) > largest || 2 * exponent != std::round(2 * exponent))
        throw Error("'exponent' must be a multiple of 0.5 from -8 to 8, and not 0");
    Tensors factors(static_cast<std::size_t>(std::abs(exponent)), widened(call.input()));
    if (exponent != std::round(exponent))
        factors.push_back(elementWise(Function::SquareRoot, call.inputs));
    TensorPtr result = factors.size() == 1 ? factors[0] : elementWise(Function::Multiply, factors);
    if (exponent < 0)
        result = elementWise(Function::Divide, {constantTensor(result->dtype(), {}, 1), result});
    return {rounded(result, call.input()->dtype())};
}

} // namespace

Op powerOp()
{
    return {
        .name = "power",
        .group = Op::Group::Arithmetic,
        .description = "Raises each element to a power: -1 gives reciprocals, and 0.5 square roots.",
        .arguments =
            {{"exponent", OpArgument::Type::Number, "A multiple of 0.5 from -8 to 8, and not 0.", {}, true}},
        .example = {{{64}}, "power: -0.5", {{64}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
