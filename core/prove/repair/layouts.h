#pragma once

#include "core/prove/repair/way.h"

#include <numeric>

namespace tensorgraft::proving {

struct CostedSteps {
    double cost = 0;
    Steps ops;
};

/// The permutations and reshapes that lead from one shape to another of as many elements.
std::vector<CostedSteps> layoutsBetween(const Shape &shape, const Shape &wanted);

/// Every order of `count` things, with the number of pairs that it turns round; the fewest first.
std::vector<std::pair<int, Shape>> ordersOf(std::size_t count);

/// Calls `visit` with a position in each list of costs, cheapest sums first, until it returns true or has
/// been called `most` times. Each list is sorted.
bool forCheapest(const std::vector<std::vector<double>> &costs, std::size_t most,
                 const std::function<bool(const std::vector<std::size_t> &, double)> &visit);

} // namespace tensorgraft::proving
