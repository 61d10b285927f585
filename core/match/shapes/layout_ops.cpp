#include "core/match/shapes/layout_ops.h"

#include "core/base/text.h"
#include "core/match/shapes/element_orders.h"
#include "core/match/structure/layer_tree.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::matching {
namespace {

using Order = std::vector<std::int64_t>;

constexpr double unusual = 3;
/// Two chains whose costs are closer than this are not told apart.
constexpr double clearLead = 1.5;

enum class Crossing { Unknown, None, ToFirst, ToLast };

Crossing crossingOf(Layout from, Layout to)
{
    if (from == Layout::Unknown || to == Layout::Unknown)
        return Crossing::Unknown;
    if (from == to)
        return Crossing::None;
    return to == Layout::OutputsFirst ? Crossing::ToFirst : Crossing::ToLast;
}

double costOf(bool transposes, Crossing crossing)
{
    if (crossing == Crossing::Unknown)
        return transposes ? 1 : 0;
    return transposes == (crossing != Crossing::None) ? 0 : unusual;
}

Order inverse(const Order &order)
{
    Order result(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        result[order[i]] = static_cast<std::int64_t>(i);
    return result;
}

/// `before`, the other axes in order, then `after`.
Order around(std::int64_t rank, const Order &before, const Order &after = {})
{
    Order order = before;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
        if (std::ranges::count(before, axis) + std::ranges::count(after, axis) == 0)
            order.push_back(axis);
    }
    order.insert(order.end(), after.begin(), after.end());
    return order;
}

/// Between shapes of one rank.
std::vector<LayoutOps> permutations(const Shape &from, const Shape &to, Crossing crossing)
{
    const auto rank = std::ssize(from);
    const bool isMatrix = squeezed(from).size() == 2;
    std::vector<LayoutOps> chains;
    std::vector<Order> moves;
    const auto add = [&](const Order &order, double cost, const char *what, const Doubts &doubts = {}) {
        Order moved;
        for (std::int64_t axis = 0; axis < rank; ++axis) {
            if (from[order[axis]] != to[axis])
                return;
            if (to[axis] != 1)
                moved.push_back(order[axis]);
        }
        LayoutOps chain{.what = what, .doubts = doubts, .cost = moved.size() < 2 ? 0 : cost};
        if (!std::ranges::is_sorted(order))
            chain.ops = {step("permute", {{"order", Value::listOf(order)}})};
        if (isMatrix)
            chain.transposes = !std::ranges::is_sorted(moved);
        // Orders that differ only in axes of size one move the elements alike.
        const auto same = std::ranges::find(moves, moved) - moves.begin();
        if (same == std::ssize(moves)) {
            moves.push_back(moved);
            chains.push_back(chain);
        } else if (chain.cost < chains[same].cost) {
            chains[same] = chain;
        }
    };
    add(around(rank, {}), costOf(false, crossing), "");
    if (rank == 2)
        add({1, 0}, costOf(true, crossing), "transposed");
    if (rank < 3)
        return chains;

    const auto when = [&](Crossing expected) {
        return crossing == expected ? 0 : crossing == Crossing::Unknown ? 1 : unusual;
    };
    const Order convolution = around(rank, {rank - 1, rank - 2});
    add(convolution, when(Crossing::ToFirst), "convolution layout");
    add(inverse(convolution), when(Crossing::ToLast), "convolution layout");
    // With the channel axes the other way round: a depthwise kernel, or else a transposed convolution.
    const Order swapped = around(rank, {rank - 2, rank - 1});
    const auto addSwapped = [&](const Order &order, Crossing expected, bool isDepthwise, Layout layout) {
        Doubts doubts;
        if (!isDepthwise)
            doubts.push_back({Doubt::Kind::ElementOrder,
                              "a transposed convolution's kernel may also need to be flipped",
                              flipped({step("permute", {{"order", Value::listOf(order)}})}, to, layout)});
        add(order, when(expected) + (isDepthwise ? 0 : 2), "convolution layout", doubts);
    };
    addSwapped(swapped, Crossing::ToFirst, from.back() == 1, Layout::OutputsFirst);
    addSwapped(inverse(swapped), Crossing::ToLast, to.back() == 1, Layout::OutputsLast);
    const Order channelsLast = around(rank, {0}, {1});
    const double rare = crossing == Crossing::Unknown ? 1 : unusual;
    add(channelsLast, rare, "channels last");
    add(inverse(channelsLast), rare, "channels first");
    add(around(rank, {}, {rank - 1, rank - 2}), rare, "each matrix transposed");
    add(around(rank, {1, 0}), unusual, "first two axes swapped",
        {{Doubt::Kind::Layout, "no convention swaps these axes"}});
    return chains;
}

/// Between a tensor of three axes or more and a matrix that has all but one of them merged.
std::vector<LayoutOps> merges(const Shape &many, const Shape &matrix, bool toMatrix, Crossing crossing,
                              Layout layoutOfMany)
{
    std::vector<LayoutOps> chains;
    const std::size_t rank = many.size();
    if (rank > 5)
        return chains;
    const Words names = rank == 3 ? Words{"h", "d"} : Words{"a", "b", "c", "d"};
    for (std::size_t lone = 0; lone < rank; ++lone) {
        const bool inside = lone != 0 && lone != rank - 1;
        if (inside && rank > 3)
            continue;
        const Words merged(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(rank - 1));
        Words axes = merged;
        axes.insert(axes.begin() + static_cast<std::ptrdiff_t>(lone), "n");
        for (const bool loneFirst : {true, false}) {
            if (matrix[loneFirst ? 0 : 1] != many[lone])
                continue;
            const auto merging = [&](const Words &order) {
                const std::string group = "(" + joinText(order, " ") + ")";
                const std::string flat = loneFirst ? "n " + group : group + " n";
                const std::string spread = joinText(axes, " ");
                Value::Map arguments = {
                    {"pattern", toMatrix ? spread + " -> " + flat : flat + " -> " + spread}};
                // The first merged size follows from the rest, so that q, k and v share the step.
                for (std::size_t axis = 0; axis < rank && !toMatrix; ++axis) {
                    if (axis != lone && axes[axis] != names.front())
                        arguments.push_back({axes[axis], many[axis]});
                }
                return Steps{step("rearrange", arguments)};
            };
            LayoutOps chain{.ops = merging(merged),
                            .what = rank == 3 ? "per-head kernel" : "kernel as a matrix",
                            .transposes = loneFirst != (lone != rank - 1)};
            chain.cost = costOf(*chain.transposes, crossing) + (inside ? 2 : 0);
            if (rank > 3 || inside || layoutOfMany == Layout::OutputsFirst) {
                chain.cost += 1;
                Doubt &doubt = chain.doubts.emplace_back(Doubt{
                    Doubt::Kind::ElementOrder, "the shapes do not show in which order the merged axes run"});
                // Channels first or last.
                for (const std::ptrdiff_t first : std::set<std::ptrdiff_t>{1, std::ssize(merged) - 1}) {
                    Words order = merged;
                    std::ranges::rotate(order, order.begin() + first);
                    doubt.alternatives.push_back({.ops = merging(order)});
                }
            }
            chains.push_back(chain);
        }
    }
    return chains;
}

/// Between shapes without axes of size one.
std::vector<LayoutOps> withoutUnitAxes(const Shape &from, const Shape &to, Layout fromLayout, Layout toLayout)
{
    const Crossing crossing = crossingOf(fromLayout, toLayout);
    if (from.size() == to.size())
        return permutations(from, to, crossing);
    if (from.size() > 2 && to.size() == 2)
        return merges(from, to, true, crossing, fromLayout);
    if (from.size() == 2 && to.size() > 2)
        return merges(to, from, false, crossing, toLayout);
    if (from.size() + to.size() != 3)
        return {};
    const Order shape = to.size() == 1 ? Order{-1} : Order{-1, to.back()};
    return {
        {.ops = {step("reshape", {{"shape", Value::listOf(shape)}})}, .what = "per-head vector", .cost = 2}};
}

std::vector<LayoutOps> betweenTensors(const Shape &from, const Shape &to, Layout fromLayout, Layout toLayout)
{
    if (from == to && (squeezed(from).size() < 2 || elementCount(from) == 0))
        return {LayoutOps()};
    if (elementCount(from) != elementCount(to) || elementCount(from) == 0)
        return {};
    if (from.size() == to.size()) {
        if (auto chains = permutations(from, to, crossingOf(fromLayout, toLayout)); !chains.empty())
            return chains;
    }
    LayoutOps before;
    LayoutOps after;
    for (auto axis = std::ssize(from) - 1; axis >= 0; --axis) {
        if (from[axis] == 1)
            before.ops.push_back(step("squeeze", {{"dim", axis}}));
    }
    for (std::int64_t axis = 0; axis < std::ssize(to); ++axis) {
        if (to[axis] == 1)
            after.ops.push_back(step("unsqueeze", {{"dim", axis}}));
    }
    const bool reshapes = !before.ops.empty() || !after.ops.empty();
    std::vector<LayoutOps> chains;
    for (const LayoutOps &core : withoutUnitAxes(squeezed(from), squeezed(to), fromLayout, toLayout)) {
        LayoutOps &chain = chains.emplace_back(before);
        chain.append(core);
        chain.append(after);
        if (core.ops.empty() && chain.ops.size() > 1 && squeezed(to).size() == 1) {
            Shape shape = to;
            *std::ranges::max_element(shape) = -1;
            chain.ops = {step("reshape", {{"shape", Value::listOf(shape)}})};
        }
        if (reshapes)
            chain.append({.what = from.size() > to.size() ? "squeezed" : "unsqueezed", .cost = 1});
    }
    return chains;
}

/// Along one axis of the fused tensor, with the same steps for every part.
std::vector<LayoutOps> acrossFusion(const LinkEnd &fused, const LinkEnd &parts, std::size_t axis, bool split)
{
    const Shape &whole = fused.shapes.front();
    const std::int64_t perPosition = elementCount(whole) / whole[axis];
    // Parts are joined along their outputs.
    Layout layout = fused.layout;
    if (whole.size() == 2)
        layout = axis == 0 ? Layout::OutputsFirst : Layout::OutputsLast;
    std::vector<LayoutOps> common;
    Order sizes;
    for (const Shape &part : parts.shapes) {
        Shape piece = whole;
        piece[axis] = elementCount(part) / perPosition;
        const std::vector<LayoutOps> chains = split ? betweenTensors(piece, part, layout, parts.layout)
                                                    : betweenTensors(part, piece, parts.layout, layout);
        if (sizes.empty())
            common = chains;
        std::erase_if(common, [&](const LayoutOps &chain) {
            return std::ranges::none_of(
                chains, [&](const LayoutOps &other) { return sameSteps(chain.ops, other.ops); });
        });
        sizes.push_back(piece[axis]);
    }
    Value::Map arguments = {{"dim", axis}};
    if (std::ranges::count(sizes, sizes.front()) != std::ssize(sizes))
        arguments.push_back({"sizes", Value::listOf(sizes)});
    LayoutOps cut{
        .ops = {step(split ? "split" : "concat", arguments)},
        .what = fmt::format("{} {} along axis {}", split ? "split into" : "fused from", sizes.size(), axis),
        .cost = fused.layout != Layout::Unknown && fused.layout != layout ? 2.0 : 0.0};
    if (whole.size() > 2 && fused.layout == Layout::OutputsFirst && !common.empty())
        cut.doubts.push_back({Doubt::Kind::ElementOrder,
                              "a fused convolution often interleaves its parts by head",
                              regroupedByHead(cut.ops, {split ? 0U : 1U, axis}, sizes, split)});
    for (LayoutOps &chain : common) {
        LayoutOps both = split ? cut : chain;
        both.append(split ? chain : cut);
        chain = both;
    }
    return common;
}

std::int64_t totalCount(const LinkEnd &end)
{
    std::uint64_t total = 0;
    for (const Shape &shape : end.shapes)
        total += static_cast<std::uint64_t>(elementCount(shape));
    return static_cast<std::int64_t>(total);
}

} // namespace

void LayoutOps::append(const LayoutOps &next)
{
    const std::size_t own = doubts.size();
    doubts.insert(doubts.end(), next.doubts.begin(), next.doubts.end());
    for (std::size_t i = 0; i < doubts.size(); ++i) {
        const Steps &rest = i < own ? next.ops : ops;
        for (Alternative &other : doubts[i].alternatives)
            other.ops.insert(i < own ? other.ops.end() : other.ops.begin(), rest.begin(), rest.end());
    }
    ops.insert(ops.end(), next.ops.begin(), next.ops.end());
    what += (what.empty() || next.what.empty() ? "" : ", ") + next.what;

    cost += next.cost;
    if (next.transposes)
        transposes = next.transposes;
}

std::vector<LayoutOps> layoutOpsBetween(const LinkEnd &from, const LinkEnd &to)
{
    std::vector<LayoutOps> chains;
    const bool split = to.shapes.size() > 1;
    if (totalCount(from) != totalCount(to) || (split && from.shapes.size() > 1))
        return chains;
    if (!split && from.shapes.size() == 1) {
        chains = betweenTensors(from.shapes.front(), to.shapes.front(), from.layout, to.layout);
    } else if (totalCount(from) > 0) {
        const LinkEnd &fused = split ? from : to;
        for (std::size_t axis = 0; axis < fused.shapes.front().size(); ++axis) {
            const std::vector<LayoutOps> more = acrossFusion(fused, split ? to : from, axis, split);
            chains.insert(chains.end(), more.begin(), more.end());
        }
    }
    std::ranges::stable_sort(chains, {}, &LayoutOps::cost);
    return chains;
}

std::vector<LayoutOps> stackedLayoutOpsBetween(const LinkEnd &from, const LinkEnd &to, std::int64_t count,
                                               bool unstack)
{
    std::vector<LayoutOps> chains;
    const LinkEnd &stack = unstack ? from : to;
    for (std::size_t axis = 0; axis < stack.shapes.front().size(); ++axis) {
        LinkEnd layer = stack;
        const auto peel = [&](Shape &shape) {
            if (axis >= shape.size() || shape[axis] != count)
                return false;
            shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
            return true;
        };
        if (!std::all_of(layer.shapes.begin(), layer.shapes.end(), peel))
            continue;
        const LayoutOps across{.ops = {step(unstack ? "unstack" : "stack", {{"dim", axis}, {"over", "e"}})},
                               .what = fmt::format("{} {} along axis {}",
                                                   unstack ? "unstacked into" : "stacked from", count, axis),
                               .cost = axis == 0 ? 0.0 : 2.0};
        for (const LayoutOps &each : unstack ? layoutOpsBetween(layer, to) : layoutOpsBetween(from, layer)) {
            chains.push_back(unstack ? across : each);
            chains.back().append(unstack ? each : across);
        }
    }
    std::ranges::stable_sort(chains, {}, &LayoutOps::cost);
    return chains;
}

std::optional<LayoutOps> likeliest(const std::vector<LayoutOps> &chains)
{
    if (chains.empty())
        return std::nullopt;
    LayoutOps best = chains.front();
    const auto known = std::ranges::find(best.doubts, Doubt::Kind::Layout, &Doubt::kind);
    if (known != best.doubts.end())
        doubtLayout(best, known->text, chains);
    else if (chains.size() > 1 && chains[1].cost - best.cost < clearLead)
        doubtLayout(best,
                    best.transposes != chains[1].transposes
                        ? "the matrix is square, and nothing shows whether it must be transposed"
                        : "the shapes allow more than one order of the axes",
                    chains);
    return best;
}

void doubtLayout(LayoutOps &chosen, std::string text, const std::vector<LayoutOps> &chains)
{
    Doubt doubt{Doubt::Kind::Layout, std::move(text)};
    for (const LayoutOps &other : chains) {
        if (!sameSteps(other.ops, chosen.ops))
            doubt.alternatives.push_back({.ops = other.ops});
    }
    std::erase_if(chosen.doubts, [](const Doubt &known) { return known.kind == Doubt::Kind::Layout; });
    chosen.doubts.push_back(std::move(doubt));
}

} // namespace tensorgraft::matching
