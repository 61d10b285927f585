#pragma once

#include <cstddef>
#include <functional>

namespace tensorgraft {

/// The usable cores, at most 8: each worker holds a few blocks, and together they must fit the memory budget.
std::size_t workerCount();

/// Calls `work(index, worker)` for each index below `count`, starting them in order, on up to
/// `workers` threads. The first exception stops the rest and is rethrown.
void parallelFor(std::size_t count, const std::function<void(std::size_t index, std::size_t worker)> &work,
                 std::size_t workers = workerCount());

} // namespace tensorgraft
