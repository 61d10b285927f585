#include "core/ops/arguments.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

TensorPtr reorderedHeads(const OpCall &call, const TensorPtr &part, std::int64_t heads, bool toHalves)
{
    const std::size_t axis = call.axis();
    const std::int64_t headSize = part->shape()[axis] / heads;
    const std::int64_t start = integerAtLeast(call, "start", 0);
    if (start > headSize)
        throw Error(fmt::format("a head of {} has no position {}", headSize, start));
    const std::int64_t turned =
        call.has("rotary_dim") ? integerAtLeast(call, "rotary_dim", 2) : headSize - start;
    if (turned % 2 != 0 || turned > headSize - start)
        throw Error(fmt::format("{} positions of a head of {} cannot be paired", turned, headSize));
    const std::int64_t rows = elementCount(part->shape(), 0, axis) * heads;
    const std::int64_t inner = elementCount(part->shape(), axis + 1, part->rank());
    Tensors pieces =
        splitInto(reshaped(part, {rows, headSize, inner}), 1, {start, turned, headSize - start - turned});
    const Shape pairs = toHalves ? Shape{rows, turned / 2, 2, inner} : Shape{rows, 2, turned / 2, inner};
    pieces[1] = reshaped(permuted(reshaped(pieces[1], pairs), {0, 2, 1, 3}), pieces[1]->shape());
    return reshaped(turned == headSize ? pieces[1] : concatenated(pieces, 1), part->shape());
}

TensorPtr reordered(const OpCall &call, bool toHalves)
{
    std::vector<std::int64_t> heads = call.integers("heads");
    if (heads.size() > 1 && !call.has("sizes"))
        throw Error("several head counts need 'sizes', the size of each part");
    const std::vector<std::int64_t> sizes =
        call.has("sizes") ? call.integers("sizes") : Shape{call.input()->shape()[call.axis()]};
    if (heads.size() == 2 && sizes.size() == 3)
        heads.push_back(0);
    if (heads.size() != sizes.size())
        throw Error("'heads' needs a count for each of 'sizes'; 0 leaves a part as it is");

    Tensors parts = splitInto(call.input(), call.axis(), sizes);
    std::optional<std::int64_t> headSize;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (heads[i] == 0)
            continue;
        if (heads[i] < 0 || heads[i] > sizes[i] || sizes[i] % heads[i] != 0)
            throw Error(fmt::format("{} positions do not divide into {} heads", sizes[i], heads[i]));
        if (headSize && *headSize != sizes[i] / heads[i])
            throw Error(fmt::format("the parts have heads of different sizes, {} and {}", *headSize,
                                    sizes[i] / heads[i]));
        headSize = sizes[i] / heads[i];
        parts[i] = reorderedHeads(call, parts[i], heads[i], toHalves);
    }
    if (!headSize)
        throw Error("'heads' must count at least one head");
    return concatenated(parts, call.axis());
}

Tensors apply(const OpCall &call)
{
    return {reordered(call, call.text("to") == "halves")};
}

Tensors invert(const OpCall &call)
{
    return {reordered(call, call.text("to") != "halves")};
}

} // namespace

Op rotaryOp()
{
    using enum OpArgument::Type;
    return {
        .name = "rotary",
        .group = Op::Group::MoveElements,

        .description = "Moves a query or key projection between the two orders of rotary position embedding. "
                       "In the `interleaved` order each head rotates neighbouring positions together. In the "
                       "`halves` order, which transformers uses, position i pairs with i + d/2. Keys need "
                       "their own head count where it differs from the queries'.",
        .arguments = {{"heads",
                       Integers,
                       "The number of heads. For a fused tensor, one for each part: 0 leaves a part as it "
                       "is, and so does leaving out the third of three.",
                       {},
                       true},
                      {"to", Text, "The order wanted.", {}, true, {"halves", "interleaved"}},
                      {"dim", Integer, "The axis of the heads.", 0},
                      {"rotary_dim", Integer,
                       "How many positions of each head rotate. Left out, all do from `start` on."},
                      {"start", Integer, "The first position in each head that rotates.", 0},
                      {"sizes", Integers, "The size of each part of a fused tensor."}},
        .example = {{{96, 64}}, "rotary: {heads: [4, 1], sizes: [64, 16, 16], to: halves}", {{96, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
