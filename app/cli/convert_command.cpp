#include "app/cli/command.h"
#include "app/cli/conversion_output.h"
#include "app/cli/plan_options.h"
#include "app/cli/until_exit.h"
#include "core/base/shell.h"
#include "core/jobs/convert.h"
#include "core/jobs/device.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

/// For the slips that leave a request valid, though not the one that was meant.
void printHints(const jobs::PlanResult &planned)
{
    const PlanRequest &request = planned.request;
    const Plan &plan = planned.plan;
    const std::string &source = request.sources.front().checkpoint->path();
    if (request.target) {
        if (request.recipe.text.empty() && !plan.missing.empty() && !plan.unused.empty())
            printMessage("hint", "to find the recipe: " +
                                     shellCommand({"tensorgraft", "match", source, request.target->path(),
                                                   "-o", "recipe.yaml"}));
        return;
    }
    const bool mergesAdapter =
        std::ranges::any_of(plan.tensors, [](const PlannedTensor &one) { return one.sources.size() > 1; }) ||
        std::ranges::count(planned.diagnostics, "adapter", &Diagnostic::kind) > 0;
    if (request.sources.size() == 2 && request.sources.back().prefix.empty() && !mergesAdapter) {
        printMessage("hint", request.sources.back().checkpoint->path() +
                                 " is read as a second source; a target goes after --target");
    }
    const std::vector<std::string> &roots = request.recipe.targetRoots;
    if (!request.reverse && !plan.output.root && !roots.empty() && roots.front() != wholeFile) {
        printMessage("hint",
                     fmt::format("this recipe's target keeps its weights under '{}'; without --target the "
                                 "output lacks that nesting, and all that lies beside it",
                                 roots.front()));
    }
}

Status convert(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const auto planned = std::make_shared<const jobs::PlanResult>(
        jobs::run(jobs::openPlanRequest(arguments, "SOURCE", "--target", context), context));
    const jobs::ConvertRequest request = jobs::convertRequestFrom(arguments, planned);
    const jobs::ConvertResult &result =
        untilExit(jobs::run(request, ProgressBar("converting").following(context)));

    if (request.dryRun && !arguments.has("--json"))
        printPlan(result);
    const Status status = show(result, arguments, [&] { printOutcome(result); });
    printHints(*planned);
    return status;
}

} // namespace

Command convertCommand()
{
    using enum Parameter::Count;
    return {
        "convert", "Write a checkpoint in another layout, dtype or format",
        withPlanParameters({
            {"SOURCE", "",
             "A checkpoint, with <r> for each rank's file; further ones as NAME=FILE, whose keys appear "
             "under NAME/",
             AtLeastOne},
            {"-o,--output", "OUT",
             "Its extension picks the format; OUT/ is a model's folder; <r> makes a file for each rank",
             Required},
            {"--format", "F", "Write OUT as a folder of orbax or pytorch-distributed"},
            {"--join", "R", "A recipe that joins the source's ranks before anything else"},
            {"--map", "NAME=R", "A recipe that first brings the source NAME=FILE into the others' layout",
             Any},
            {"--target", "T",
             "A checkpoint, or the JSON of inspect, whose keys, shapes and dtypes the output must have"},
            variantParameter(),
            {"--keep-rest", "", "Keep what lies outside the source's root"},
            {"--dtype", "D", "Cast floating tensors to this dtype, and decode quantised weights"},
            quantizeParameter(),
            {"--drop-layers", "A:B",
             "Leave out layers A to B - 1, and renumber the rest; LIST=A:B names one of several lists"},
            {"--add-tokens", "FILE", "Grow the embeddings and the tokenizer by a token for each line"},
            {"--save-recipe", "RECIPE", "Keep the recipe that those two options write"},
            {"--max-shard-size", "N", "The most that one file of a folder holds, such as 2GB (default 5GB)"},
            partParameter(),
            {"--device", "DEVICE", "Where arithmetic runs: auto, cpu, cuda or cuda:N"},
            {"--reverse", "", "Undo the recipe; --target is then the original"},
            {"--dry-run", "", "Print the plan, and write nothing"},
            {"--force", "", "Replace OUT if it exists"},
        }),
        convert};
}

} // namespace tensorgraft::cli
