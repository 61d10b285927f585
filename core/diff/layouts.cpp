#include "core/diff/rearrangement.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tensorgraft {
namespace {

using Order = std::vector<std::size_t>;

constexpr std::size_t highestRankToPermute = 6;
constexpr std::size_t mostPermutations = 24;

void reshapeTo(Rearrangement &layout, const Shape &shape)
{
    if (layout.moved->shape() == shape)
        return;
    layout.explanation.append({.kind = Explanation::Kind::Reshaped,
                               .summary = "reshaped to " + formatShape(shape),
                               .ops = {{"reshape", Value::Map{{"shape", Value::listOf(shape)}}}}});
    layout.moved = reshaped(layout.moved, shape);
}

void permute(Rearrangement &layout, const Order &order)
{
    const Value axes = Value::listOf(order);
    layout.explanation.append(
        {.kind = Explanation::Kind::Transposed,
         .summary = order.size() == 2 ? "transposed" : "axes permuted to " + formatShape(axes.asIntegers()),
         .details = {{"order", axes}},
         .ops = {{"permute", Value::Map{{"order", axes}}}}});
    layout.moved = permuted(layout.moved, order);
}

/// Orders that differ only in where axes of size one go move the elements alike; the first stands for all.
std::vector<Order> ordersGiving(const Shape &from, const Shape &to)
{
    std::vector<Order> orders;
    if (from.size() > highestRankToPermute || !std::ranges::is_permutation(from, to))
        return orders;
    std::set<Order> seen;
    Order order(from.size());
    std::iota(order.begin(), order.end(), 0);
    do {
        if (!std::ranges::equal(order, to, {}, [&](std::size_t axis) { return from[axis]; }))
            continue;
        Order moving = order;
        std::erase_if(moving, [&](std::size_t axis) { return from[axis] == 1; });
        if (seen.insert(moving).second && !std::ranges::is_sorted(order))
            orders.push_back(order);
    } while (orders.size() < mostPermutations && std::ranges::next_permutation(order).found);
    return orders;
}

/// The heights of the matrices that A may be, or whose transposition B may be.
std::set<std::int64_t> matrixHeights(const Shape &from, const Shape &to)
{
    std::set<std::int64_t> heights;
    for (std::size_t axis = 1; axis < from.size(); ++axis)
        heights.insert(elementCount(from, 0, axis));
    for (std::size_t axis = 1; axis < to.size(); ++axis)
        heights.insert(elementCount(to, axis, to.size()));
    heights.erase(1);
    heights.erase(elementCount(from));
    return heights;
}

} // namespace

std::vector<Rearrangement> layoutsOf(const TensorPtr &a, const Shape &shape)
{
    std::vector<Rearrangement> layouts;
    const auto start = [&]() -> Rearrangement & { return layouts.emplace_back(Rearrangement{.moved = a}); };
    const std::vector<Order> orders = ordersGiving(a->shape(), shape);
    for (const Order &order : orders)
        permute(start(), order);
    if (a->shape() != shape)
        reshapeTo(start(), shape);
    if (a->rank() == 2 && !orders.empty())
        return layouts;
    // A kernel that one side holds head by head, or a matrix that was reshaped where it needed transposing.
    for (const std::int64_t height : matrixHeights(a->shape(), shape)) {
        Rearrangement &layout = start();
        reshapeTo(layout, {height, a->count() / height});
        permute(layout, {1, 0});
        reshapeTo(layout, shape);
    }
    return layouts;
}

} // namespace tensorgraft
