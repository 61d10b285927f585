#include "core/base/checked.h"
#include "core/ops/arguments.h"
#include "core/ops/arithmetic.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/rounded.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

struct Margins {
    std::int64_t before;
    std::int64_t after;
};

std::int64_t stated(const OpCall &call, std::string_view name)
{
    return call.has(name) ? integerAtLeast(call, name, 0) : 0;
}

bool marginsAreStated(const OpCall &call)
{
    return call.has("size") ? call.has("before") && call.has("after")
                            : call.has("before") || call.has("after");
}

/// Around `size` positions, to make `padded` of them.
Margins marginsFor(const OpCall &call, std::int64_t size, std::int64_t padded)
{
    Margins margins{stated(call, "before"), stated(call, "after")};
    const std::int64_t missing = padded - checkedAdd(size, checkedAdd(margins.before, margins.after));
    if (missing < 0 || (missing > 0 && marginsAreStated(call))) {
        throw Error(fmt::format("{} positions cannot be padded to {}{}", size, padded,
                                size > padded ? "; slice cuts an axis" : " with these margins"));
    }
    (call.has("after") ? margins.before : margins.after) += missing;
    return margins;
}

/// A tensor of the result's shape, from which the new positions are taken.
TensorPtr fillerFor(const OpCall &call, const Shape &shape)
{
    const Value &with = call.argument("with");
    if (with == Value("mean"))
        return broadcast(averaged(call.input(), call.axis()), shape);
    if (with.isNumber() || with.isBool())
        return filledWith(with, call.input()->dtype(), shape);
    if (with != Value("target"))
        throw Error(fmt::format("'with' must be a number, mean or target, and is {}", describe(with)));
    const TensorPtr target = call.target();
    if (!target || !target->hasData())
        throw Error("'with: target' needs a target that has values");
    if (target->shape() != shape) {
        throw Error(fmt::format("the padded shape {} is not the target's, {}, so the target cannot fill it",
                                formatShape(shape), formatShape(target->shape())));
    }
    return target;
}

Tensors apply(const OpCall &call)
{
    const TensorPtr &input = call.input();
    const std::size_t axis = call.axis();
    const std::int64_t size = input->shape()[axis];
    const std::int64_t padded =
        marginsAreStated(call) && !call.has("size")
            ? checkedAdd(size, checkedAdd(stated(call, "before"), stated(call, "after")))
            : sizeOrTargets(call, "size", axis);
    const auto [before, after] = marginsFor(call, size, padded);
    if (padded == size)
        return {input};
    const TensorPtr filler = fillerFor(call, withSizes(input->shape(), axis, 1, {padded}));
    if (filler == call.target()) {
        call.tell({Diagnostic::Severity::Note, "op",
                   fmt::format("{} of the {} positions along axis {} keep the target's values", padded - size,
                               padded, axis)});
    }
    // A mean or the target's values may be finer than the input's dtype, which a later cast can use.
    const bool isFiner =
        isFloating(input->dtype()) && isFloating(filler->dtype()) && filler->dtype() != input->dtype();
    const TensorPtr middle = !isFiner                            ? input
                             : filler->dtype() == DType::Float64 ? cast(unrounded(input), DType::Float64)
                                                                 : widened(input);
    Tensors parts = splitInto(cast(filler, middle->dtype()), axis, {before, size, after});
    parts[1] = middle;
    return {rounded(concatenated(parts, axis), input->dtype())};
}

Tensors invert(const OpCall &call)
{
    const std::int64_t padded = call.input()->shape()[call.axis()];
    const std::int64_t size =
        marginsAreStated(call)
            ? padded - checkedAdd(stated(call, "before"), stated(call, "after"))
            : call.original().shape()[resolveAxis(call.integer("dim"), call.original().rank())];
    return {sliced(call.input(), call.axis(), marginsFor(call, size, padded).before, size)};
}

} // namespace

Op padOp()
{
    using enum OpArgument::Type;
    return {
        .name = "pad",
        .group = Op::Group::MakeValues,

        .description =
            "Adds positions at the ends of an axis, such as the rows of new tokens. Without `before`, "
            "`after` or `size`, it pads the end up to the target's size. `--reverse` cuts them off again, "
            "whatever they hold by then.",
        .arguments =
            {{"dim", Integer, "The axis.", 0},
             {"before", Integer, "How many positions to add at the start."},
             {"after", Integer, "How many to add at the end."},
             {"size", Integer, "The size to reach, by padding the end, or the start when `after` is given."},
             {"with", Any,
              "A number; `mean` for the mean along the axis; or `target` to keep what the target has there.",
              0}},
        .example = {{{1000, 64}}, "pad: {dim: 0, size: 1024, with: mean}", {{1024, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
