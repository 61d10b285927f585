#pragma once

#include "core/prove/repair/way.h"
#include "core/prove/trace/hints.h"

namespace tensorgraft::proving {

/// Another order along one axis, which no shape shows.
struct Reordering {
    double cost = 0;
    std::function<Steps(std::size_t axis)> along;
    /// For a rotary order: the same for a norm of queries or keys with that many elements, or nothing.
    std::function<Steps(std::size_t axis, std::int64_t size)> forHeads;
};

/// Swapped blocks, regrouped heads and shards, and rotary orders, for an axis of that size. The cheapest
/// first.
std::vector<Reordering> reorderingsOf(std::int64_t size, const Hints &hints);

/// Parts of these sizes lie in so many groups, each with its share of every part. The op puts each part
/// together, or without `gathers` deals them out. None for sizes that no op serves.
std::optional<OpStep> regrouping(const Shape &sizes, std::int64_t groups, std::size_t axis, bool gathers);
/// For any other sizes: the op runs with the axis cut into groups, so that it is now the next one.
Steps withinGroups(std::int64_t groups, std::size_t axis, const OpStep &op);
/// The numbers of groups that the hints suggest for such parts, with their costs.
std::vector<std::pair<double, std::int64_t>> groupCountsFor(const Shape &sizes, const Hints &hints);

} // namespace tensorgraft::proving
