#include "core/ops/fused_qkv.h"

#include "core/ops/arguments.h"
#include "core/ops/parts.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// A group is the queries that share a key head, that key and its value.
struct Groups {
    std::int64_t count;
    /// Of the queries, the key and the value of one group.
    std::vector<std::int64_t> sizes;
};

Groups groupsOf(const OpCall &call)
{
    const std::int64_t size = call.input()->shape()[call.axis()];
    const std::int64_t heads = integerAtLeast(call, "heads", 1);
    const std::int64_t count = call.has("kv_heads") ? integerAtLeast(call, "kv_heads", 1) : heads;
    if (heads % count != 0)
        throw Error(fmt::format("{} query heads cannot share {} key heads equally", heads, count));
    if (heads > size || size % (heads + 2 * count) != 0) {
        throw Error(fmt::format("{} positions do not divide into {} query, {} key and {} value heads", size,
                                heads, count, count));
    }
    const std::int64_t headSize = size / (heads + 2 * count);
    return {count, {heads / count * headSize, headSize, headSize}};
}

TensorPtr inGroups(const TensorPtr &tensor, std::size_t axis, std::int64_t count)
{
    return reshaped(tensor, withSizes(tensor->shape(), axis, 1, {count, tensor->shape()[axis] / count}));
}

TensorPtr ungrouped(const TensorPtr &tensor, std::size_t axis)
{
    return reshaped(tensor,
                    withSizes(tensor->shape(), axis, 2, {elementCount(tensor->shape(), axis, axis + 2)}));
}

} // namespace

std::vector<OpArgument> fusedQkvArguments()
{
    using enum OpArgument::Type;
    return {{"heads", Integer, "The number of query heads.", {}, true},
            {"kv_heads", Integer, "The number of key heads, and of value heads. Left out, it is `heads`."},
            {"dim", Integer, "The axis of the heads.", 0}};
}

Tensors deinterleaveQkv(const OpCall &call)
{
    const std::size_t axis = call.axis();
    const Groups groups = groupsOf(call);
    Tensors parts = splitInto(inGroups(call.input(), axis, groups.count), axis + 1, groups.sizes);
    for (TensorPtr &part : parts)
        part = ungrouped(part, axis);
    return {concatenated(parts, axis)};
}

Tensors interleaveQkv(const OpCall &call)
{
    const std::size_t axis = call.axis();
    Groups groups = groupsOf(call);
    for (std::int64_t &size : groups.sizes)
        size *= groups.count;
    Tensors parts = splitInto(call.input(), axis, groups.sizes);
    for (TensorPtr &part : parts)
        part = inGroups(part, axis, groups.count);
    return {ungrouped(concatenated(parts, axis + 1), axis)};
}

} // namespace tensorgraft
