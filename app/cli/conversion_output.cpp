#include "app/cli/conversion_output.h"

#include "app/cli/plan_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/task.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

/// "1-3,7", as `sbatch --array` takes it.
std::string rangesOf(const std::vector<std::int64_t> &numbers)
{
    std::vector<std::string> ranges;
    for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
        while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1)
            ++last;
        ranges.push_back(first == last ? std::to_string(numbers[first])
                                       : fmt::format("{}-{}", numbers[first], numbers[last]));
    }
    return joinText(ranges, ",");
}

void printShare(const jobs::TaskReport &task, const std::string &path)
{
    const bool isAwaited = std::ranges::binary_search(task.awaited, task.part.task);
    printLine(fmt::format("{} share {}/{} of {}: {}",
                          task.isWritten ? "wrote"
                          : isAwaited    ? "would write"
                                         : "already wrote",
                          task.part.task, task.part.tasks, path,
                          task.files.empty()
                              ? "no files"
                              : fmt::format("{} ({})", listSome(task.files), formatBytes(task.bytes))));
    if (task.hasPublished)
        return;
    if (task.isComplete)
        printLine(path + " is already published");
    else if (task.awaited.empty())
        printLine("would publish " + path);
    else
        printLine(fmt::format("{} is not yet published: it awaits {} {}, in {}", path,
                              task.awaited.size() == 1 ? "task" : "tasks", rangesOf(task.awaited),
                              task.folder));
}

} // namespace

void printPlan(const jobs::ConvertResult &result)
{
    printTable(result.tensors().size(), [&](std::size_t at) -> Row {
        const PlannedTensor &planned = result.tensors()[at];
        return {planned.key, planned.tensor ? describe(*planned.tensor) : "?", "<- " + planned.expression};
    });
}

void printOutcome(const jobs::ConvertResult &result)
{
    const Plan &plan = result.planned->plan;
    const std::string &path = result.conversion.request.path;
    // Notes tell the roots of several sources, and their names are none to choose from.
    std::vector<std::string> each;
    if (!result.hasSeveralSources())
        each.push_back("root: " + describeRoot(plan.source));
    if (plan.target)
        each.push_back("target root: " + describeRoot(*plan.target));
    const std::string roots = each.empty() ? "" : " (" + joinText(each, "; ") + ')';
    if (!result.ok()) {
        printLine(fmt::format("{} is not written: {}{}", path, countProblems(result.diagnostics), roots));
        if (result.task && !result.task->folder.empty())
            printLine("any shares that were written stay in " + result.task->folder);
        return;
    }
    if (result.task)
        printShare(*result.task, path);
    if (result.task && !result.task->hasPublished)
        return;
    const char *verb = result.task ? "published" : result.files.empty() ? "would write" : "wrote";
    printLine(fmt::format("{} {}: {}, {}{}", verb, path, counted(result.conversion.tensorCount, "tensor"),
                          formatBytes(result.conversion.tensorBytes), roots));
}

void printRecipe(const jobs::ConvertResult &result)
{
    fmt::print("{}", result.planned->request.recipe.text);
}

} // namespace tensorgraft::cli
