#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <numeric>

namespace tensorgraft {
namespace {

/// From the targets' element counts, which a later `permute` or `reshape` does not change.
std::optional<std::vector<std::int64_t>> sizesFromTargets(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    if (call.targets.empty() || call.input()->count() == 0)
        return std::nullopt;
    const std::int64_t perPosition = call.input()->count() / size;
    std::vector<std::int64_t> sizes;
    for (const TensorPtr &target : call.targets) {
        if (target->count() % perPosition != 0 || target->count() > call.input()->count())
            return std::nullopt;
        sizes.push_back(target->count() / perPosition);
    }
    if (std::reduce(sizes.begin(), sizes.end()) != size)
        return std::nullopt;
    return sizes;
}

Tensors apply(const OpCall &call)
{
    const std::size_t axis = call.axis();
    if (call.has("sizes"))
        return splitInto(call.input(), axis, call.integers("sizes"));
    if (const auto sizes = call.has("parts") ? std::nullopt : sizesFromTargets(call))
        return splitInto(call.input(), axis, *sizes);
    const std::size_t parts = call.has("parts") || call.outputCount == 0
                                  ? std::max<std::int64_t>(call.integer("parts"), 0)
                                  : call.outputCount;
    return splitInto(call.input(), axis, equalSizes(call.input()->shape()[axis], parts));
}

Tensors invert(const OpCall &call)
{
    return {concatenated(call.inputs, call.axis())};
}

} // namespace

Op splitOp()
{
    using enum OpArgument::Type;
    return {
        .name = "split",
        .group = Op::Group::MoveElements,
        .arity = Op::Arity::Split,
        .description =
            "Cuts a tensor along an axis, one part for each key of `to`. Without `sizes` or `parts`, the "
            "parts have the target's sizes, or else equal ones.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"sizes", Integers, "The size of each part."},
                      {"parts", Integer, "A number of equal parts."},
                      {"over", Text, "A new capture that numbers the parts, for `to` to use."}},
        .example = {{{96, 64}}, "split: {dim: 0, sizes: [64, 16, 16]}", {{64, 64}, {16, 64}, {16, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
