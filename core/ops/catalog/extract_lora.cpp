#include "core/ops/arguments.h"
#include "core/ops/element_wise.h"
#include "core/ops/low_rank.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/ops/truncated_svd.h"
#include "core/tensor/views.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const std::int64_t rank = integerAtLeast(call, "rank", 1);
    if (rank > maxExtractedRank)
        throw Error(fmt::format("'rank' is at most {}", maxExtractedRank));
    const Shape &shape = call.input()->shape();
    const bool isTransposed = call.flag("fan_in_fan_out");
    if (shape.size() < 2 || (isTransposed && shape.size() > 2))
        throw Error(fmt::format("a change is [out, in, kernel…], or with 'fan_in_fan_out' [in, out], not {}",
                                formatShape(shape)));
    const SvdFactors factors =
        truncatedSvd(reshaped(widened(call.input()), {shape[0], elementCount(shape, 1, shape.size())}), rank,
                     XXH64(call.key.data(), call.key.size(), call.seed));
    const TensorPtr down = isTransposed ? permuted(factors.left, {1, 0})
                                        : reshaped(factors.right, withSizes(shape, 0, 1, {rank}));
    const TensorPtr up =
        isTransposed ? permuted(factors.right, {1, 0})
                     : reshaped(factors.left, withSizes(Shape(shape.size(), 1), 0, 2, {shape[0], rank}));
    return {markedAsFactor(down, factors), markedAsFactor(up, factors)};
}

} // namespace

Op extractLoraOp()
{
    using enum OpArgument::Type;
    return {
        .name = "extract_lora",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Split,
        .description = "Turns the change of a weight into an adapter's halves, with `to: [A, B]`. `B @ A` is "
                       "the change's "
                       "truncated SVD, so the adapter's scale is one. The halves are float32, and depend on "
                       "the recipe's "
                       "`seed`. Ranks beyond the matrix's own are zero.",
        .arguments = {{"rank", Integer, "The rank of the halves.", {}, true},
                      {"fan_in_fan_out", Boolean, "Whether the weight is stored as `[in, out]`.", false}},
        .example = {{{64, 32}}, "extract_lora: {rank: 4}", {{4, 32}, {64, 4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
