#include "core/prove/repair/routes.h"

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

OpStep overMembers(const char *name, std::size_t axis)
{
    return step(name, {{"dim", axis}, {"over", "e"}});
}

/// The route, with the op that makes its members those of the target.
std::vector<Route> withMembersOf(const Route &route, const Unit &target)
{
    const std::int64_t own = route.sources[0]->members();
    const std::int64_t wanted = target.members();
    if (own == wanted)
        return {route};
    std::vector<Route> routes;
    if (route.joinsMembers) {
        Route &joined = routes.emplace_back(route);
        joined.ops.insert(joined.ops.begin(), overMembers("concat", *route.joinsMembers));
        joined.shape[*route.joinsMembers] *= own;
        joined.cost += target.shape.size() > route.shape.size() ? 1 : 0;
        return routes;
    }
    if (wanted == 1 && target.shape.size() > route.shape.size()) {
        Route &stacked = routes.emplace_back(route);
        stacked.ops.push_back(overMembers("stack", 0));
        stacked.shape.insert(stacked.shape.begin(), own);
    }
    for (std::size_t axis = 0; axis < route.shape.size(); ++axis) {
        Route next = route;
        if (wanted == 1) {
            next.ops.push_back(overMembers("concat", axis));
            next.shape[axis] *= own;
            next.cost += target.shape.size() > route.shape.size() ? 1 : 0;
        } else if (route.shape[axis] == wanted) {
            next.ops.push_back(overMembers("unstack", axis));
            next.shape.erase(next.shape.begin() + static_cast<std::ptrdiff_t>(axis));
        } else if (route.shape[axis] % wanted == 0) {
            next.ops.emplace_back(overMembers("split", axis)).arguments.set("parts", wanted);
            next.shape[axis] /= wanted;
        } else {
            continue;
        }
        next.cost += 0.05 * static_cast<double>(axis + 1);
        routes.push_back(std::move(next));
    }
    return routes;
}

Term sourcesOf(const Route &route, std::int64_t member)
{
    std::vector<Term> terms;
    terms.reserve(route.sources.size());
    for (const Unit *source : route.sources)
        terms.push_back(source->term ? *source->term : Term{{source->keys[member]}});
    return sideBySide(terms);
}

} // namespace

Route routeOf(const Unit &source, double cost)
{
    return {{&source}, {}, source.shape, cost};
}

std::int64_t countNeeded(const Unit &source, const Unit &target)
{
    const std::int64_t all = target.count() * target.members();
    const bool fits = source.members() == target.members() || source.members() == 1 || target.members() == 1;
    return fits && all % source.members() == 0 ? all / source.members() : 0;
}

Candidates finished(const Route &route, const Unit &target)
{
    const std::int64_t own = route.sources[0]->members();
    if (elementCount(route.shape) != countNeeded(*route.sources[0], target) ||
        std::ranges::any_of(route.sources, [&](const Unit *source) { return source->members() != own; }))
        return {};
    Candidates all;
    for (const Route &whole : withMembersOf(route, target)) {
        for (const CostedSteps &layout : layoutsBetween(whole.shape, target.shape)) {
            Ways &ways = all.emplace_back(Candidate{whole.cost + layout.cost}).ways;
            for (std::int64_t member = 0; member < target.members(); ++member) {
                Way way{.members = own > target.members() ? own : 1,
                        .part = own < target.members() ? member : -1,
                        .isResized = route.isResized};
                for (std::int64_t lane = 0; lane < way.members; ++lane) {
                    const Term sources = sourcesOf(route, own == target.members() ? member : lane);
                    std::ranges::copy(sources.from, std::back_inserter(way.from));
                    way.ops = sources.ops;
                }
                ways[target.keys[member]] = way.then(whole.ops).then(layout.ops);
            }
        }
    }
    for (Candidate undone : target.undoing.empty() ? Candidates() : all) {
        for (auto &[key, way] : undone.ways)
            way = way.then(target.undoing);
        undone.cost += 0.3;
        all.push_back(std::move(undone));
    }
    return all;
}

Candidate filled(const Unit &target, double value, double cost)
{
    Candidate candidate{cost};
    const Value number = value == 0 || value == 1 ? Value(static_cast<std::int64_t>(value)) : Value(value);
    for (const std::string &key : target.keys)
        candidate.ways[key] = {.kind = Way::Kind::Fill, .ops = {step("fill", {{"value", number}})}};
    return candidate;
}

const Unit *unitWith(std::string_view role, const Layer &layer)
{
    const auto found = std::ranges::find(layer.units, role, &Unit::role);
    return found == layer.units.end() ? nullptr : &*found;
}

void addCombinations(Candidates &all, std::vector<Candidates> lists, std::size_t most)
{
    std::vector<std::vector<double>> costs;
    for (Candidates &list : lists) {
        sortByCost(list);
        std::ranges::transform(list, std::back_inserter(costs.emplace_back()), &Candidate::cost);
    }
    constexpr std::size_t mostRefused = 16;
    forCheapest(costs, mostRefused * most, [&](const std::vector<std::size_t> &at, double cost) {
        std::set<std::string> seen;
        Candidate combined{cost};
        for (std::size_t list = 0; list < at.size(); ++list) {
            const Ways &ways = lists[list][at[list]].ways;
            const Way &first = ways.begin()->second;
            if (lists.size() > 1 && first.kind == Way::Kind::Link && !seen.insert(first.signature()).second)
                return false;
            combined.ways.insert(ways.begin(), ways.end());
        }
        all.push_back(std::move(combined));
        return --most == 0;
    });
}

} // namespace tensorgraft::proving
