#include "app/cli/conversion_output.h"

#include "app/cli/plan_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::cli {

void printPlan(const Plan &plan)
{
    printTable(plan.tensors.size(), [&](std::size_t at) -> Row {
        const PlannedTensor &planned = plan.tensors[at];
        return {planned.key, planned.tensor ? describe(*planned.tensor) : "?", "<- " + planned.expression};
    });
}

void printOutcome(const jobs::ConvertResult &result)
{
    const Plan &plan = result.planned->plan;
    const std::string &path = result.conversion.request.path;
    const std::string roots = "root: " + describeRoot(plan.source) +
                              (plan.target ? "; target root: " + describeRoot(*plan.target) : "");
    if (!result.ok()) {
        printLine(fmt::format("{} is not written: {} ({})", path, countProblems(result.diagnostics), roots));
        return;
    }
    printLine(fmt::format("{} {}: {}, {} ({})", result.files.empty() ? "would write" : "wrote", path,
                          counted(result.conversion.tensorCount, "tensor"),
                          formatBytes(result.conversion.tensorBytes), roots));
}

} // namespace tensorgraft::cli
