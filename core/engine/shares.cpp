#include "core/engine/shares.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <queue>

namespace tensorgraft {
namespace {

/// Each task lists the marks of all others.
constexpr std::int64_t mostTasks = 10'000;

} // namespace

Part parsePart(std::string_view text)
{
    const std::size_t slash = text.find('/');
    const std::optional<std::int64_t> task = parseInteger(trimmed(text.substr(0, slash)));
    const std::optional<std::int64_t> tasks =
        slash == std::string_view::npos ? std::nullopt : parseInteger(trimmed(text.substr(slash + 1)));
    if (!task || !tasks)
        throw Error(fmt::format("--part takes a task and the number of tasks, such as 2/8, not '{}'", text));
    if (*tasks < 1 || *tasks > mostTasks)
        throw Error(fmt::format("--part {}: there may be 1 to {} tasks", text, mostTasks));
    if (*task < 1 || *task > *tasks)
        throw Error(
            fmt::format("--part {0}: tasks count from 1 to {1}, as with sbatch --array=1-{1}", text, *tasks));
    return {*task, *tasks};
}

std::vector<std::int64_t> dealOut(const std::vector<std::int64_t> &fileBytes, std::int64_t tasks)
{
    std::vector<std::size_t> order(fileBytes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t file) { return fileBytes[file]; });

    using Load = std::pair<std::int64_t, std::int64_t>;
    std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
    for (std::int64_t task = 1; task <= tasks; ++task)
        loads.emplace(0, task);
    std::vector<std::int64_t> owners(fileBytes.size());
    for (const std::size_t file : order) {
        const auto [bytes, task] = loads.top();
        loads.pop();
        owners[file] = task;
        loads.emplace(std::min(bytes + fileBytes[file], INT64_MAX / 4), task);
    }
    return owners;
}

} // namespace tensorgraft
