#include "core/prove/repair/layouts.h"

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

constexpr std::size_t mostAxes = 5;

/// Where the axes divide the row-major elements.
std::set<std::int64_t> seamsOf(const Shape &shape)
{
    std::set<std::int64_t> seams = {1};
    for (std::size_t axis = 1; axis <= shape.size(); ++axis)
        seams.insert(elementCount(shape, 0, axis));
    return seams;
}

struct Arrangement {
    int turns;
    Shape order;
    Shape shape;
};

/// The orders of the axes that differ in more than where those of size one stand, which go where `like` has
/// them if they can.
std::vector<Arrangement> arrangementsOf(const Shape &shape, const Shape &like)
{
    Shape real;
    Shape ones;
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis)
        (shape[axis] == 1 ? ones : real).push_back(axis);
    const bool fits = like.size() == shape.size() && std::ranges::count(like, 1) == std::ssize(ones);
    std::vector<Arrangement> all;
    for (const auto &[turns, order] : ordersOf(real.size() > mostAxes ? 0 : real.size())) {
        Arrangement &one = all.emplace_back(Arrangement{turns});
        auto nextReal = order.begin();
        auto nextOne = ones.begin();
        for (std::size_t place = 0; place < shape.size(); ++place) {
            const bool isOne = (fits ? like : shape)[place] == 1;
            one.order.push_back(turns == 0 ? static_cast<std::int64_t>(place)
                                : isOne    ? *nextOne++
                                           : real[*nextReal++]);
            one.shape.push_back(shape[one.order.back()]);
        }
    }
    return all;
}

OpStep permuting(const Shape &order)
{
    return step("permute", {{"order", Value::listOf(order)}});
}

Steps leadingTo(const Arrangement &moved, const Shape &wanted)
{
    Steps ops = moved.turns > 0 ? Steps{permuting(moved.order)} : Steps();
    if (moved.shape != wanted)
        ops.push_back({"reshape"});
    return ops;
}

/// A kernel for an image that is cut into interleaved parts, and the larger one with a stride.
void addInterleavedParts(std::vector<CostedSteps> &layouts, const Shape &shape, const Shape &wanted)
{
    if (shape.size() != 4 || wanted.size() != 4 || shape[0] != wanted[0] || shape[1] == wanted[1])
        return;
    const bool gathers = shape[1] > wanted[1];
    const Shape &narrow = gathers ? shape : wanted;
    const Shape &wide = gathers ? wanted : shape;
    const std::int64_t stride = narrow[2] > 0 ? wide[2] / narrow[2] : 0;
    if (stride < 2 ||
        wide != Shape{narrow[0], narrow[1] / stride / stride, narrow[2] * stride, narrow[3] * stride})
        return;
    for (const char *channels : {"x y c", "y x c", "c y x", "c x y"}) {
        const std::string parts = std::string("o (") + channels + ") h w";
        const std::string whole = "o c (h y) (w x)";
        layouts.push_back(
            {0.4,
             {step("rearrange", {{"pattern", gathers ? parts + " -> " + whole : whole + " -> " + parts},
                                 {"y", stride},
                                 {"x", stride}})}});
    }
}

} // namespace

std::vector<CostedSteps> layoutsBetween(const Shape &shape, const Shape &wanted)
{
    if (elementCount(shape) != elementCount(wanted))
        return {};
    const auto costOf = [](int turns) { return turns == 0 ? 0 : 0.1 + 0.03 * turns; };
    const std::vector<Arrangement> sources = arrangementsOf(shape, wanted);
    std::vector<CostedSteps> layouts;
    for (const Arrangement &moved : sources) {
        const auto own = seamsOf(moved.shape);
        const auto theirs = seamsOf(wanted);
        if (std::ranges::includes(own, theirs) || std::ranges::includes(theirs, own))
            layouts.push_back({costOf(moved.turns) + (own == theirs ? 0 : 0.25), leadingTo(moved, wanted)});
    }
    // An axis is cut first, and its parts move apart.
    for (const Arrangement &cut : arrangementsOf(wanted, {})) {
        for (const Arrangement &moved : sources) {
            const auto own = seamsOf(moved.shape);
            const auto theirs = seamsOf(cut.shape);
            if (cut.turns == 0 || moved.turns > 1 || own.size() < 3 || own == theirs ||
                !std::ranges::includes(theirs, own))
                continue;
            Shape back(cut.order.size());
            for (std::size_t place = 0; place < back.size(); ++place)
                back[cut.order[place]] = static_cast<std::int64_t>(place);
            Steps ops = leadingTo(moved, moved.shape);
            ops.push_back(step("reshape", {{"shape", Value::listOf(cut.shape)}}));
            ops.push_back(permuting(back));
            layouts.push_back({0.3 + costOf(moved.turns) + costOf(cut.turns), std::move(ops)});
        }
    }
    addInterleavedParts(layouts, shape, wanted);
    std::ranges::stable_sort(layouts, {}, &CostedSteps::cost);
    return layouts;
}

std::vector<std::pair<int, Shape>> ordersOf(std::size_t count)
{
    Shape order(count);
    std::iota(order.begin(), order.end(), 0);
    std::vector<std::pair<int, Shape>> all;
    do {
        int turns = 0;
        for (auto at = order.begin(); at != order.end(); ++at)
            turns += static_cast<int>(
                std::count_if(at, order.end(), [&](std::int64_t later) { return later < *at; }));
        all.emplace_back(turns, order);
    } while (std::ranges::next_permutation(order).found);
    std::ranges::sort(all);
    return all;
}

bool forCheapest(const std::vector<std::vector<double>> &costs, std::size_t most,
                 const std::function<bool(const std::vector<std::size_t> &, double)> &visit)
{
    if (std::ranges::any_of(costs, [](const std::vector<double> &list) { return list.empty(); }))
        return false;
    std::set<std::pair<double, std::vector<std::size_t>>> waiting;
    const auto add = [&](const std::vector<std::size_t> &at) {
        double sum = 0;
        for (std::size_t list = 0; list < at.size(); ++list)
            sum += costs[list][at[list]];
        waiting.emplace(sum, at);
    };
    add(std::vector<std::size_t>(costs.size()));
    for (; most > 0 && !waiting.empty(); --most) {
        auto [sum, at] = waiting.extract(waiting.begin()).value();
        if (visit(at, sum))
            return true;
        // Each combination has one predecessor: that with its last raised position lowered.
        for (std::size_t list = at.size(); list-- > 0;) {
            if (++at[list] < costs[list].size())
                add(at);
            if (--at[list] > 0)
                break;
        }
    }
    return false;
}

} // namespace tensorgraft::proving
