#pragma once

#include "core/prove/repair/routes.h"
#include "core/prove/trace/hints.h"

namespace tensorgraft::proving {

/// What is done along one axis of the main tensors of some layers, and so to their biases too.
struct Pattern {
    std::vector<const Layer *> layers;
    std::vector<const Unit *> mains;
    double cost = 0;
    std::size_t axis = 0;
    /// What the axis comes to.
    std::int64_t size = 0;
    /// Empty for a tensor that is taken whole.
    std::function<Steps(std::size_t axis)> along;
    bool isResized = false;
    bool joinsMembersFirst = false;

    Route routeFor(std::vector<const Unit *> sources, std::size_t at, Steps first = {}) const
    {
        Route route{std::move(sources), std::move(first)};
        route.shape = route.sources[0]->shape;
        if (!along)
            return route;
        std::ranges::copy(along(at), std::back_inserter(route.ops));
        route.shape[at] = size;
        route.isResized = isResized;
        route.joinsMembers = joinsMembersFirst ? std::optional(at) : std::nullopt;
        return route;
    }
};

using Patterns = std::vector<Pattern>;

inline OpStep slicing(std::size_t axis, std::int64_t start, std::int64_t size)
{
    return step("slice", {{"dim", axis}, {"start", start}, {"stop", start + size}});
}

inline Shape withSize(Shape shape, std::size_t axis, std::int64_t size)
{
    shape[axis] = size;
    return shape;
}

} // namespace tensorgraft::proving
