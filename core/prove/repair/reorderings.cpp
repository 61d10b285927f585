#include "core/prove/repair/reorderings.h"

#include "core/prove/repair/layouts.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

using Reorderings = std::vector<Reordering>;

constexpr std::size_t mostPermuted = 4;
constexpr std::int64_t mostBlocks = 12;

bool areEqual(const Shape &sizes)
{
    return std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
}

std::set<std::int64_t> divisorsOf(std::int64_t number)
{
    std::set<std::int64_t> divisors;
    for (std::int64_t small = 1; small * small <= number; ++small) {
        if (number % small == 0)
            divisors.insert({small, number / small});
    }
    return divisors;
}

OpStep swapping(const Shape &order, const Shape &sizes, std::size_t axis)
{
    OpStep op = step("swap_blocks", {{"order", Value::listOf(order)}, {"dim", axis}});
    if (!areEqual(sizes))
        op.arguments.set("sizes", Value::listOf(sizes));
    return op;
}

/// Of many blocks, two change places at a time.
std::vector<std::pair<int, Shape>> otherOrdersOf(std::size_t count)
{
    std::vector<std::pair<int, Shape>> orders = ordersOf(count > mostPermuted ? 0 : count);
    orders.erase(orders.begin());
    for (std::size_t a = 0; a < count && count > mostPermuted; ++a) {
        for (std::size_t b = a + 1; b < count; ++b) {
            Shape &order = orders.emplace_back(static_cast<int>(b - a), Shape(count)).second;
            std::iota(order.begin(), order.end(), 0);
            std::swap(order[a], order[b]);
        }
    }
    return orders;
}

void addSwaps(Reorderings &all, std::int64_t size, const Hints &hints)
{
    for (std::int64_t blocks = 2; blocks <= mostBlocks; ++blocks) {
        const Shape sizes(blocks, size / blocks);
        const bool isCut = hints.cuts.contains(sizes) || hints.cuts.contains(Shape(blocks, 1));
        const bool isSeen = hints.sizes.contains(sizes[0]) || hints.sizes.contains(blocks);
        if (size % blocks != 0 ||
            (blocks > std::int64_t{mostPermuted} && !isCut && !hints.sizes.contains(sizes[0])))
            continue;
        const double cost = isCut ? 0.1 : blocks == 2 || (blocks == 3 && isSeen) ? 0.5 : isSeen ? 1.2 : 2;
        for (const auto &[turns, order] : otherOrdersOf(blocks))
            all.push_back({cost + 0.02 * turns, [sizes, to = order](std::size_t axis) {
                               return Steps{swapping(to, sizes, axis)};
                           }});
    }
    for (const auto &join : hints.joins) {
        if (std::reduce(join.first.begin(), join.first.end()) == size)
            all.push_back(
                {-0.1, [join](std::size_t axis) { return Steps{swapping(join.second, join.first, axis)}; }});
    }
    for (const Shape &cut : hints.cuts) {
        if (areEqual(cut) || std::reduce(cut.begin(), cut.end()) != size || std::ssize(cut) > mostBlocks)
            continue;
        for (const auto &[turns, order] : otherOrdersOf(cut.size())) {
            // The code may cut the tensor as it is, or as it should be.
            Shape before(cut.size());
            for (std::size_t place = 0; place < cut.size(); ++place)
                before[order[place]] = cut[place];
            for (const Shape &sizes : std::set{cut, before})
                all.push_back({0.2 + 0.02 * turns, [sizes, to = order](std::size_t axis) {
                                   return Steps{swapping(to, sizes, axis)};
                               }});
        }
    }
}

/// The ways to see the axis as queries, keys and values with heads of that size: [heads, key heads].
std::vector<std::pair<std::int64_t, std::int64_t>> headCountsIn(std::int64_t size, std::int64_t headSize)
{
    std::vector<std::pair<std::int64_t, std::int64_t>> counts;
    for (const std::int64_t keys :
         size % headSize == 0 ? divisorsOf(size / headSize) : std::set<std::int64_t>()) {
        if (size / headSize >= 3 * keys)
            counts.emplace_back(size / headSize - 2 * keys, keys);
    }
    return counts;
}

/// The parts that a cut of the code's makes of the axis, and in how many groups it may find them.
std::set<std::pair<Shape, std::int64_t>> partsOf(std::int64_t size, const Hints &hints)
{
    std::set<std::pair<Shape, std::int64_t>> all;
    for (Shape sizes : hints.cuts) {
        const std::int64_t sum = std::reduce(sizes.begin(), sizes.end());
        if (size % sum != 0 || sizes.size() > mostPermuted)
            continue;
        const bool isByAxis = sum == std::ssize(sizes);
        std::ranges::for_each(sizes, [&](std::int64_t &part) { part *= size / sum; });
        all.emplace(sizes, isByAxis ? 1 : size / sum);
        for (const auto &[cost, groups] :
             isByAxis ? groupCountsFor(sizes, hints) : decltype(groupCountsFor(sizes, hints))()) {
            if (cost < 1)
                all.emplace(sizes, groups);
        }
    }
    return all;
}

/// From the layout that one model's code cuts up to that of the other's.
void addRefusings(Reorderings &all, std::int64_t size, const Hints &hints)
{
    const auto layouts = partsOf(size, hints);
    for (const auto &from : layouts) {
        for (const auto &to : layouts) {
            const auto canGroup = [](const auto &parts) {
                return parts.second == 1 || regrouping(parts.first, parts.second, 0, true);
            };
            if (from.second == to.second || from.first.size() != to.first.size() || !canGroup(from) ||
                !canGroup(to))
                continue;
            for (const auto &[turns, order] : ordersOf(from.first.size())) {
                if (!std::ranges::equal(order, to.first, {},
                                        [&](std::int64_t place) { return from.first[place]; }))
                    continue;
                all.push_back({(from.first.size() == 3 ? 0.05 : 0.4) + 0.1 * turns,
                               [from, to, places = order](std::size_t axis) {
                                   Steps ops;
                                   if (from.second > 1)
                                       ops.push_back(*regrouping(from.first, from.second, axis, true));
                                   if (!std::ranges::is_sorted(places))
                                       ops.push_back(swapping(places, from.first, axis));
                                   if (to.second > 1)
                                       ops.push_back(*regrouping(to.first, to.second, axis, false));
                                   return ops;
                               }});
            }
        }
    }
}

void addRegroupings(Reorderings &all, std::int64_t size, const Hints &hints)
{
    const auto doubtOf = [&](std::int64_t factor) {
        return hints.sizes.contains(factor) ? 0 : factor <= std::int64_t{mostPermuted} ? 0.15 : 0.5;
    };
    std::set<std::pair<std::int64_t, std::int64_t>> qkv;
    for (const std::int64_t inner : divisorsOf(size)) {
        for (const std::int64_t groups : divisorsOf(size / inner)) {
            const std::int64_t parts = size / inner / groups;
            const bool alternates =
                hints.alternates && !hints.rotates && inner == 1 && (groups == 2 || parts == 2);
            const double doubt =
                alternates ? -0.3 : doubtOf(groups) + doubtOf(parts) + (inner == 1 ? 0.1 : doubtOf(inner));
            if (groups == 1 || parts == 1 || doubt > 0.9)
                continue;
            all.push_back({0.5 + doubt, [=](std::size_t axis) {
                               return Steps{
                                   matching::regroupingStep(axis, true, {{"g", groups}, {"n", parts}})};
                           }});
            // Gates that alternate, and the other one first.
            if (inner == 1 && (parts == 2 || groups == 2))
                all.push_back(
                    {0.6 + doubt, [=](std::size_t axis) {
                         Steps ops = {matching::regroupingStep(axis, true, {{"g", groups}, {"n", parts}})};
                         ops.insert(parts == 2 ? ops.end() : ops.begin(), swapping({1, 0}, {1, 1}, axis));
                         return ops;
                     }});
            if (parts > 3 || doubt > 0.3 || inner == 1)
                continue;
            for (const auto &[turns, order] : otherOrdersOf(parts)) {
                all.push_back({2.5 + doubt, [=, to = order](std::size_t axis) {
                                   const Shape sizes(parts, size / parts);
                                   return Steps{*regrouping(sizes, groups, axis, true),
                                                swapping(to, sizes, axis),
                                                *regrouping(sizes, groups, axis, false)};
                               }});
            }
        }
        for (const auto &[heads, keys] :
             hints.sizes.contains(inner) ? headCountsIn(size, inner) : headCountsIn(0, 1)) {
            const Shape sizes = {heads * inner, keys * inner, keys * inner};
            for (const std::int64_t groups : heads == keys ? std::set<std::int64_t>() : divisorsOf(keys)) {
                if (groups == 1 || !qkv.emplace(heads / keys, groups).second)
                    continue;
                for (const bool gathers : {true, false})
                    all.push_back({0.5 + doubtOf(groups) + doubtOf(heads), [=](std::size_t axis) {
                                       return Steps{*regrouping(sizes, groups, axis, gathers)};
                                   }});
            }
        }
    }
}

void addRotaryOrders(Reorderings &all, std::int64_t size, std::int64_t headSize, const Hints &hints)
{
    struct Parts {
        Shape heads;
        Shape sizes;
    };
    const auto doubtOf = [&](std::int64_t heads) {
        return hints.sizes.contains(heads) || heads == 1 ? 0 : 0.6;
    };
    std::vector<std::pair<double, Parts>> layouts = {{doubtOf(size / headSize), {{size / headSize}}}};
    // A wrong order of the values shows only in the next layer, so the parts that the code cuts come first.
    for (const auto &[sizes, groups] : partsOf(size, hints)) {
        if (std::ranges::any_of(sizes, [&](std::int64_t part) { return part % headSize != 0; }))
            continue;
        for (std::size_t values = sizes.size(); values-- > 0 && sizes.size() <= 3;) {
            Parts parts{sizes, sizes};
            std::ranges::for_each(parts.heads, [&](std::int64_t &part) { part /= headSize; });
            const double doubt = doubtOf(parts.heads[0]) + (values + 1 == sizes.size() ? 0 : 0.1);
            parts.heads[values] = 0;
            layouts.emplace_back(doubt + (sizes.size() == 3 ? -0.15 : 0.2), std::move(parts));
        }
    }
    for (const auto &[heads, keys] : headCountsIn(size, headSize))
        layouts.emplace_back(0.3 + doubtOf(heads) + doubtOf(keys),
                             Parts{{heads, keys, 0}, {heads * headSize, keys * headSize, keys * headSize}});

    // Moving more positions than are turned would do no harm, so the fewer come first.
    for (std::int64_t turned = headSize; turned >= 4; turned -= 2) {
        if (turned < headSize && !(hints.sizes.contains(turned) && hints.sizes.contains(turned / 2)))
            continue;
        const double cost = (hints.rotates ? 0.2 : 1.8) + (hints.sizes.contains(turned / 2) ? 0 : 0.7) +
                            (turned < headSize ? -0.04 : 0);
        for (const auto &[to, start] :
             std::set<std::pair<std::string, std::int64_t>>{{"interleaved", 0},
                                                            {"halves", 0},
                                                            {"interleaved", headSize - turned},
                                                            {"halves", headSize - turned}}) {
            const auto stepFor = [=, order = to, first = start](const Parts &parts, std::size_t axis) {
                OpStep op = step("rotary", {{"heads", parts.heads.size() == 1 ? Value(parts.heads[0])
                                                                              : Value::listOf(parts.heads)},
                                            {"to", order}});
                if (first > 0)
                    op.arguments.set("start", first);
                if (!parts.sizes.empty())
                    op.arguments.set("sizes", Value::listOf(parts.sizes));
                if (turned < headSize)
                    op.arguments.set("rotary_dim", turned);
                if (axis > 0)
                    op.arguments.set("dim", axis);
                return Steps{op};
            };
            const auto forHeads = [=](std::size_t axis, std::int64_t count) {
                return count % headSize == 0 ? stepFor({{count / headSize}}, axis) : Steps();
            };
            for (const auto &[doubt, parts] : layouts)
                all.push_back({cost + doubt + (start > 0 ? 0.02 : 0),
                               [stepFor, own = parts](std::size_t axis) { return stepFor(own, axis); },
                               forHeads});
        }
    }
}

} // namespace

std::vector<Reordering> reorderingsOf(std::int64_t size, const Hints &hints)
{
    constexpr std::int64_t largestHead = 1024;
    Reorderings all;
    addSwaps(all, size, hints);
    all.push_back({1.5, [](std::size_t axis) { return Steps{step("flip", {{"dims", axis}})}; }});
    addRefusings(all, size, hints);
    addRegroupings(all, size, hints);
    for (const std::int64_t headSize : hints.sizes) {
        if (size % headSize == 0 && headSize % 2 == 0 && headSize <= largestHead)
            addRotaryOrders(all, size, headSize, hints);
    }
    std::ranges::stable_sort(all, {}, &Reordering::cost);
    return all;
}

Steps withinGroups(std::int64_t groups, std::size_t axis, const OpStep &op)
{
    std::string before;
    for (std::size_t earlier = 0; earlier < axis; ++earlier)
        before += "a" + std::to_string(earlier) + " ";
    return {step("rearrange", {{"pattern", before + "(g n) ... -> " + before + "g n ..."}, {"g", groups}}),
            op, step("rearrange", {{"pattern", before + "g n ... -> " + before + "(g n) ..."}})};
}

std::optional<OpStep> regrouping(const Shape &sizes, std::int64_t groups, std::size_t axis, bool gathers)
{
    if (sizes.size() == 3 && sizes[1] == sizes[2] && sizes[0] % sizes[1] == 0) {
        OpStep op =
            step(gathers ? "deinterleave_qkv" : "interleave_qkv", {{"heads", sizes[0] / sizes[1] * groups}});
        if (sizes[0] != sizes[1])
            op.arguments.set("kv_heads", groups);
        if (axis > 0)
            op.arguments.set("dim", axis);
        return op;
    }
    if (!areEqual(sizes))
        return std::nullopt;
    return matching::regroupingStep(
        axis, gathers, {groups == sizes[0] ? Field{"d", 1} : Field{"g", groups}, {"n", sizes.size()}});
}

std::vector<std::pair<double, std::int64_t>> groupCountsFor(const Shape &sizes, const Hints &hints)
{
    std::vector<std::pair<double, std::int64_t>> counts;
    const std::int64_t least = std::ranges::min(sizes);
    for (const std::int64_t groups : divisorsOf(least)) {
        const int signs = int{hints.sizes.contains(groups)} + int{hints.sizes.contains(least / groups)};
        if (groups == 1 || !regrouping(sizes, groups, 0, true))
            continue;
        Shape each = sizes;
        std::ranges::for_each(each, [&](std::int64_t &size) { size /= groups; });
        if (groups == least)
            counts.emplace_back(hints.alternates && !hints.rotates && sizes.size() == 2 ? -0.02 : 1, groups);
        else if (signs == 2 && sizes.size() > 2 && hints.cuts.contains(each))
            counts.emplace_back(0.1, groups);
        else if (signs > 0 || groups <= 8)
            counts.emplace_back(signs == 2 ? 0.6 : signs == 1 ? 1.2 : 1.8, groups);
    }
    std::ranges::sort(counts);
    return counts;
}

} // namespace tensorgraft::proving
