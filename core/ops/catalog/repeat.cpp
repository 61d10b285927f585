#include "core/ops/arguments.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <cstring>

namespace tensorgraft {
namespace {

Tensors apply(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    const std::int64_t wanted = targetSize(call, call.axis()).value_or(0);
    const bool isSettled = !call.has("times") && size > 0 && wanted > 0 && wanted % size == 0;
    const std::int64_t times = isSettled ? wanted / size : integerAtLeast(call, "times", 1);
    return {repeated(call.input(), call.axis(), times, call.flag("each"))};
}

/// Copies that were trained apart are no repetition any more, and keeping one would lose the others.
TensorPtr firstOfEqual(const TensorPtr &whole, std::int64_t times,
                       const std::function<TensorPtr(std::int64_t)> &copy)
{
    const TensorPtr kept = copy(0);
    return generatedTensor(
        kept->dtype(), kept->shape(), {whole},
        [=](std::int64_t first, std::int64_t count, std::byte *out, const Context &context) {
            kept->read(first, count, out, context);
            for (std::int64_t number = 1; number < times && context.onDiagnostic; ++number) {
                const Buffer other = copy(number)->read(first, count, context);
                if (std::memcmp(other.data(), out, other.size()) != 0) {
                    context.problem("ambiguous",
                                    "the copies that `repeat` made differ now, so each could be the "
                                    "original; choose one with `slice`, or average them with `mean`");
                    return;
                }
            }
        });
}

Tensors invert(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    const Shape &original = call.has("times") ? call.input()->shape() : call.original().shape();
    const std::int64_t times =
        call.has("times")
            ? integerAtLeast(call, "times", 1)
            : size / std::max<std::int64_t>(original[resolveAxis(call.integer("dim"), original.size())], 1);
    const std::int64_t length = equalSizes(size, times).front();
    const bool each = call.flag("each");
    const auto copy = [input = call.input(), axis = call.axis(), length, times, each](std::int64_t number) {
        return sliced(input, axis, each ? number : number * length, length, each ? times : 1);
    };
    return {times == 1 ? call.input() : firstOfEqual(call.input(), times, copy)};
}

} // namespace

Op repeatOp()
{
    using enum OpArgument::Type;
    return {
        .name = "repeat",
        .group = Op::Group::MoveElements,

        .description = "Repeats a tensor along an axis. `--reverse` keeps one copy; it is a problem when the "
                       "copies differ.",
        .arguments = {{"dim", Integer, "The axis.", 0},
                      {"times", Integer, "The number of copies. Left out, as many as fill the target."},
                      {"each", Boolean,
                       "Repeats each position in place (a a b b), and not the whole (a b a b).", false}},
        .example = {{{2, 64}}, "repeat: {dim: 0, times: 4, each: true}", {{8, 64}}},
        .apply = apply,
        .invert = invert,
    };
}

} // namespace tensorgraft
