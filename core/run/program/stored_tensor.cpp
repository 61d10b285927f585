#include "core/run/program/stored_tensor.h"

#include "core/model/model.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

/// Null unless the key names a weight in parts. A graph that reads the other parts does the decoding itself.
TensorPtr decoded(const Program &program, const std::string &key)
{
    const std::string whole = program.weights.wholeKey(key);
    const Composites &composites = modelOf(*program.weights.checkpoint()).composites;
    const auto outermost = std::find_if(composites.rbegin(), composites.rend(), [&](const Composite &one) {
        return one.key == whole && one.kind != Composite::Kind::Update;
    });
    if (outermost == composites.rend())
        return nullptr;
    for (const compute::Graph::Stored &other : program.graph.stored) {
        if (other.key != key && program.weights.findTensor(key) &&
            std::ranges::count(outermost->parts, program.weights.wholeKey(other.key), &Composite::Part::key) >
                0)
            return nullptr;
    }
    if (!outermost->value)
        throw FileError(program.name, fmt::format("{} cannot be decoded: {}", key, outermost->obstacle));
    return outermost->value;
}

} // namespace

TensorPtr storedTensor(const Program &program, const compute::Graph::Stored &stored)
{
    const auto constant = program.constants.find(stored.key);
    const bool hasConstant = constant != program.constants.end();
    TensorPtr tensor;
    // A library ignores what a file holds under the name of a buffer that is never saved.
    if (stored.kind != compute::Graph::Stored::Kind::Constant || !hasConstant) {
        tensor = decoded(program, stored.key);
        if (!tensor)
            tensor = program.weights.findTensor(stored.key);
    }
    if (hasConstant && (!tensor || !tensor->hasData()))
        tensor = constant->second;
    if (!tensor)
        throw FileError(program.name,
                        fmt::format("its graph reads {}, and it has no such tensor", stored.key));

    const compute::GraphValue &value = program.graph.values[stored.value];
    if (tensor->shape() != value.shape) {
        throw FileError(program.name, fmt::format("{} is {}, and its graph takes {}", stored.key,
                                                  describe(*tensor), formatShape(value.shape)));
    }
    return cast(tensor, value.dtype);
}

compute::ElementReader readerOf(TensorPtr tensor, const Context &context)
{
    return [tensor = std::move(tensor), context](std::int64_t first, std::int64_t count, std::byte *out) {
        context.throwIfStopped();
        tensor->read(first, count, out, context);
    };
}

} // namespace tensorgraft
