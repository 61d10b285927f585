#include "core/match/shapes/element_orders.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft::matching {
namespace {

/// No head is wider, and no kernel longer.
constexpr std::int64_t largestSize = 512;

/// The multiples of `unit` that divide all the sizes.
Numbers headSizesFor(const Numbers &sizes, std::int64_t unit)
{
    Numbers found;
    for (std::int64_t head = unit; head <= std::min(largestSize, std::ranges::min(sizes)); head += unit) {
        if (std::ranges::all_of(sizes, [&](std::int64_t size) { return size % head == 0; }))
            found.push_back(head);
    }
    return found;
}

Value headsIn(std::int64_t size)
{
    return fmt::format("<{}//{}>", size, Alternative::headSizeParam);
}

OpStep swapping(const Numbers &order, Seam seam)
{
    return step("swap_blocks", {{"order", Value::listOf(order)}, {"dim", seam.axis}});
}

} // namespace

Alternative withSteps(Steps ops, Seam seam, const Steps &more, Numbers headSizes)
{
    ops.insert(ops.begin() + static_cast<std::ptrdiff_t>(seam.position), more.begin(), more.end());
    return {.ops = std::move(ops), .headSizes = std::move(headSizes)};
}

Alternatives flipped(Steps ops, const Shape &shape, Layout layout)
{
    const std::size_t known = ops.size();
    for (std::size_t i = 2; i < shape.size() && layout != Layout::Unknown; ++i) {
        const std::size_t axis = layout == Layout::OutputsFirst ? i : i - 2;
        if (shape[axis] > largestSize)
            return {};
        Numbers indices(shape[axis]);
        std::iota(indices.rbegin(), indices.rend(), 0);
        if (indices.size() > 1)
            ops.push_back(step("select", {{"dim", axis}, {"indices", Value::listOf(indices)}}));
    }
    return ops.size() == known ? Alternatives() : Alternatives{{.ops = ops}};
}

Alternatives regroupedByHead(const Steps &ops, Seam seam, const Numbers &sizes, bool gathers)
{
    if (sizes.size() != 3 || sizes[1] != sizes[2] || sizes[1] == 0 || sizes[0] % sizes[1] != 0)
        return {};
    const OpStep regrouping =
        step(gathers ? "deinterleave_qkv" : "interleave_qkv",
             {{"heads", headsIn(sizes[0])}, {"kv_heads", headsIn(sizes[1])}, {"dim", seam.axis}});
    return {withSteps(ops, seam, {regrouping}, headSizesFor(sizes, 1))};
}

Alternatives regrouped(const Steps &ops, Seam seam, const Numbers &sizes, bool gathers,
                       const Vocabulary::Order &order)
{
    using enum Vocabulary::Order::Groups;
    if (order.groups == Heads)
        return regroupedByHead(ops, seam, sizes, gathers);
    const std::int64_t parts = std::ssize(order.parts);
    const std::int64_t unit = parts * (order.groups == Shards ? order.shards : 1);
    if (unit <= 0 || std::reduce(sizes.begin(), sizes.end()) % unit != 0)
        return {};
    Steps steps = {
        regroupingStep(seam.axis, gathers,
                       {order.groups == Shards ? Field{"g", order.shards} : Field{"d", 1}, {"n", parts}})};
    if (!std::ranges::is_sorted(order.parts)) {
        Numbers places;
        for (std::int64_t part = 0; part < parts; ++part)
            places.push_back(std::ranges::find(order.parts, part) - order.parts.begin());
        steps.insert(gathers ? steps.end() : steps.begin(), swapping(gathers ? places : order.parts, seam));
    }
    return {withSteps(ops, seam, steps)};
}

Alternatives withBlocksSwapped(const Steps &ops, Seam seam, std::int64_t size,
                               const std::vector<Numbers> &orders)
{
    Alternatives found;
    for (const Numbers &order : orders) {
        if (!order.empty() && size % std::ssize(order) == 0)
            found.push_back(withSteps(ops, seam, {swapping(order, seam)}));
    }
    return found;
}

Alternatives rotated(const Steps &ops, Seam seam, const Numbers &sizes, const std::vector<bool> &rotates,
                     const Words &wanted)
{
    Value::List heads;
    for (std::size_t part = 0; part < sizes.size(); ++part)
        heads.push_back(rotates[part] ? headsIn(sizes[part]) : Value(0));
    const Numbers headSizes = headSizesFor(sizes, 2);
    Alternatives found;
    for (const std::string &order : headSizes.empty() ? Words() : wanted) {
        Value::Map arguments = {
            {"heads", heads.size() == 1 ? heads.front() : Value(heads)}, {"to", order}, {"dim", seam.axis}};
        if (sizes.size() > 1)
            arguments.push_back({"sizes", Value::listOf(sizes)});
        found.push_back(withSteps(ops, seam, {step("rotary", arguments)}, headSizes));
    }
    return found;
}

} // namespace tensorgraft::matching
