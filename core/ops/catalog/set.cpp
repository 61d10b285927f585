#include "core/ops/arguments.h"
#include "core/ops/generated.h"
#include "core/ops/op.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// Elements [first, first + values->count()) are replaced.
struct Patch {
    std::int64_t first;
    TensorPtr values;
};

Patch patchAt(const Tensor &tensor, const Value &place, const Value &value)
{
    const std::vector<std::int64_t> indices = place.isList() ? place.asIntegers() : Shape{place.asInteger()};
    if (indices.size() > tensor.rank() || (indices.empty() && tensor.rank() > 0))
        throw Error(
            fmt::format("{} is not a position in {}", formatShape(indices), formatShape(tensor.shape())));
    const Strides strides = rowMajorStrides(tensor.shape());
    std::int64_t first = 0;
    for (std::size_t axis = 0; axis < indices.size(); ++axis)
        first += resolveIndex(indices[axis], tensor.shape(), axis) * strides[axis];
    return {first,
            filledWith(value, tensor.dtype(), {elementCount(tensor.shape(), indices.size(), tensor.rank())})};
}

Tensors apply(const OpCall &call)
{
    const TensorPtr &input = call.input();
    const Value &at = call.argument("at");
    const bool isSeveral = at.isList() && !at.asList().empty() && at.asList().front().isList();
    const Value::List places = isSeveral ? at.asList() : Value::List{at};
    const Value &value = call.argument("value");
    const Value::List values = value.isList() ? value.asList() : Value::List(places.size(), value);
    if (values.size() != places.size())
        throw Error(
            fmt::format("'value' lists {} values, and 'at' {} positions", values.size(), places.size()));
    std::vector<Patch> patches;
    patches.reserve(places.size());
    for (std::size_t i = 0; i < places.size(); ++i)
        patches.push_back(patchAt(*input, places[i], values[i]));

    return {generatedTensor(
        input->dtype(), input->shape(), {input},
        [input, patches](std::int64_t first, std::int64_t count, std::byte *out, const Context &context) {
            input->read(first, count, out, context);
            for (const Patch &patch : patches) {
                const std::int64_t begin = std::max(first, patch.first);
                const std::int64_t end = std::min(first + count, patch.first + patch.values->count());
                if (begin < end)
                    patch.values->read(0, end - begin, out + bytesOf(input->dtype(), begin - first), context);
            }
        })};
}

} // namespace

Op setOp()
{
    using enum OpArgument::Type;
    return {
        .name = "set",
        .group = Op::Group::MakeValues,

        .description = "Replaces single elements, and leaves the bits of all others as they are. A position "
                       "with fewer indices than the tensor has axes stands for a whole row or block.",
        .arguments =
            {{"at",
              Any,
              "A position such as `[3, 5]`, or a list of them. A negative index counts from the end.",
              {},
              true},
             {"value", Any, "The new value, or a list with one for each position.", {}, true}},
        .example = {{{8, 4}}, "set: {at: [[0, 0], [7, 3]], value: [1.5, 0]}", {{8, 4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
