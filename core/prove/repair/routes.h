#pragma once

#include "core/prove/repair/layouts.h"
#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// Ops on some of the teacher's units, as far as the right elements for one of the student's.
struct Route {
    std::vector<const Unit *> sources;
    Steps ops;
    /// What they leave of each member.
    Shape shape;
    double cost = 0;
    bool isResized = false;
    /// Whether the members are joined, along this axis, before the ops.
    std::optional<std::size_t> joinsMembers;
};

Route routeOf(const Unit &source, double cost);

/// How many elements each member of `source` must give; 0 when the members do not fit.
std::int64_t countNeeded(const Unit &source, const Unit &target);

/// Each way to finish the route: stacking or cutting members, and then the layout of the axes.
Candidates finished(const Route &route, const Unit &target);

Candidate filled(const Unit &target, double value, double cost);

/// The unit with that role, or null.
const Unit *unitWith(std::string_view role, const Layer &layer);

/// Adds the cheapest combinations of one candidate from each list, without those that use a way twice.
void addCombinations(Candidates &all, std::vector<Candidates> lists, std::size_t most);

} // namespace tensorgraft::proving
