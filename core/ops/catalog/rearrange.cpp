#include "core/ops/axis_pattern.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

AxisSizes statedSizes(const OpCall &call, const AxisPattern &pattern)
{
    AxisSizes sizes;
    for (const Field &field : call.arguments.asMap()) {
        if (field.name == "pattern")
            continue;
        if (std::ranges::count(axesOf(pattern.left), field.name) == 0)
            throw Error(fmt::format("the pattern has no axis '{}'", field.name));
        if (field.value.asInteger() < 1)
            throw Error(fmt::format("the size of '{}' must be at least 1", field.name));
        sizes[field.name] = field.value.asInteger();
    }
    return sizes;
}

TensorPtr rearranged(const TensorPtr &tensor, const AxisGroups &from, const AxisGroups &to, AxisSizes sizes)
{
    solveSizes(from, tensor->shape(), sizes);
    const std::vector<std::string> names = axesOf(from);
    Shape apart;
    for (const std::string &name : names)
        apart.push_back(sizes.at(name));
    std::vector<std::size_t> order;
    Shape shape;
    for (const AxisGroup &group : to) {
        shape.push_back(1);
        for (const std::string &name : group) {
            order.push_back(std::ranges::find(names, name) - names.begin());
            shape.back() *= sizes.at(name);
        }
    }
    return reshaped(permutedEarly(reshaped(tensor, apart), order), shape);
}

Tensors apply(const OpCall &call)
{
    const AxisPattern pattern = parseAxisPattern(call.text("pattern"));
    const AxisPattern plain = withoutEllipsis(pattern, pattern.left, call.input()->rank());
    return {rearranged(call.input(), plain.left, plain.right, statedSizes(call, pattern))};
}

Tensors invert(const OpCall &call)
{
    const AxisPattern pattern = parseAxisPattern(call.text("pattern"));
    AxisSizes sizes = statedSizes(call, pattern);
    if (settlesSizes(pattern.right, sizes)) {
        const AxisPattern plain = withoutEllipsis(pattern, pattern.right, call.input()->rank());
        return {rearranged(call.input(), plain.right, plain.left, sizes)};
    }
    const AxisPattern plain = withoutEllipsis(pattern, pattern.left, call.original().rank());
    solveSizes(plain.left, call.original().shape(), sizes);
    return {rearranged(call.input(), plain.right, plain.left, sizes)};
}

} // namespace

Op rearrangeOp()
{
    using enum OpArgument::Type;
    return {
        .name = "rearrange",
        .group = Op::Group::MoveElements,

        .description = "Splits, reorders and merges axes in the notation of `einops.rearrange`. Parentheses "
                       "group axes, `...` stands for the axes not named, and `1` or `()` for an axis of size "
                       "one. Further arguments give the sizes of axes by name.",
        .arguments = {{"pattern", Text, "The axes before and after, with `->` between.", {}, true}},
        .takesSizes = true,
        .example = {{{64, 32}}, "rearrange: {pattern: (h d) c -> c h d, h: 4}", {{32, 4, 16}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
