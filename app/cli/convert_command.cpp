#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "app/cli/until_exit.h"
#include "core/base/shell.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/engine/conversion_report.h"
#include "core/engine/model_folder.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

void printPlan(const Plan &plan)
{
    printTable(plan.tensors.size(), [&](std::size_t at) -> Row {
        const PlannedTensor &planned = plan.tensors[at];
        return {planned.key, planned.tensor ? describe(*planned.tensor) : "?", "<- " + planned.expression};
    });
}

void printOutcome(const Plan &plan, const Conversion &conversion, bool written)
{
    const std::string roots = "root: " + describeRoot(plan.source) +
                              (plan.target ? "; target root: " + describeRoot(*plan.target) : "");
    if (hasProblems(conversion.diagnostics)) {
        printLine(fmt::format("{} is not written: {} ({})", conversion.request.path,
                              countProblems(conversion.diagnostics), roots));
        return;
    }
    printLine(
        fmt::format("{} {}: {}, {} ({})", written ? "wrote" : "would write", conversion.request.path,
                    counted(std::ranges::count_if(conversion.output->items(), &Item::isTensor), "tensor"),
                    formatBytes(conversion.tensorBytes), roots));
}

/// For the slips that leave a request valid, though not the one that was meant.
void printHints(const PlanRequest &request, const Plan &plan)
{
    const std::string &source = request.sources.front().checkpoint->path();
    if (request.target) {
        if (request.recipe.text.empty() && !plan.missing.empty() && !plan.unused.empty())
            printMessage("hint", "to find the recipe: " +
                                     shellCommand({"tensorgraft", "match", source, request.target->path(),
                                                   "-o", "recipe.yaml"}));
        return;
    }
    if (request.sources.size() == 2 && request.sources.back().prefix.empty()) {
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

Status convert(const Arguments &arguments, const Context &outer)
{
    Context context = outer;
    context.device = arguments.text("--device", "auto");
    compute::useOnly(context.device);
    const OutputRequest output{
        arguments.text("--output"), arguments.has("--force"),
        arguments.has("--max-shard-size") ? parseByteSize(arguments.text("--max-shard-size")) : 0};
    if (arguments.has("--reverse") && !arguments.has("--recipe"))
        throw Error("--reverse undoes a recipe, and there is no --recipe");

    PlanRequest request =
        planRequestFrom(arguments, arguments.all("SOURCE"), arguments.text("--target"), context);
    if (arguments.has("--dtype"))
        request.dtype = parseDType(arguments.text("--dtype"));
    request.keepRest = arguments.has("--keep-rest");

    const Plan &plan = untilExit(makePlan(request));
    Conversion &conversion = untilExit(prepareConversion(plan, output));
    if (arguments.has("--dry-run") && !arguments.json())
        printPlan(plan);
    printDiagnostics(conversion.diagnostics, request.recipe.path);
    printHints(request, plan);
    const bool possible = !hasProblems(conversion.diagnostics);
    ConversionResult result;
    if (possible && !arguments.has("--dry-run")) {
        ProgressBar bar("converting");
        context.onProgress = [&](std::int64_t done, std::int64_t total) { bar.update(done, total); };
        result = runConversion(conversion, context);
    }
    printDiagnostics(result.diagnostics, request.recipe.path);
    std::ranges::copy(result.diagnostics, std::back_inserter(conversion.diagnostics));
    if (arguments.json())
        printJson(reportOf(plan, conversion, result.files));
    else
        printOutcome(plan, conversion, !result.files.empty());
    return possible ? Status::Yes : Status::No;
}

} // namespace

Command convertCommand()
{
    using enum Parameter::Count;
    return {
        "convert", "Write a checkpoint in another layout, dtype or format",
        withPlanParameters({
            {"SOURCE", "", "A checkpoint; further ones as NAME=FILE, whose keys appear under NAME/",
             AtLeastOne},
            {"-o,--output", "OUT", "Its extension picks the format; OUT/ is a Hugging Face folder", Required},
            {"--target", "T",
             "A checkpoint, or the JSON of inspect, whose keys, shapes and dtypes the output must have"},
            {"--keep-rest", "", "Keep what lies outside the source's root"},
            {"--dtype", "D", "Cast floating tensors to this dtype"},
            {"--max-shard-size", "N", "The most that one file of a folder holds, such as 2GB (default 5GB)"},
            {"--device", "DEVICE", "Where arithmetic runs: auto, cpu, cuda or cuda:N"},
            {"--reverse", "", "Undo the recipe; --target is then the original"},
            {"--dry-run", "", "Print the plan, and write nothing"},
            {"--force", "", "Replace OUT if it exists"},
        }),
        convert};
}

} // namespace tensorgraft::cli
