#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/engine/conversion.h"
#include "core/engine/model_folder.h"
#include "core/formats/format.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

std::string_view originName(PlannedTensor::Origin origin)
{
    constexpr std::string_view names[] = {"rule", "copied", "kept", "initialised", "tied"};
    return names[static_cast<int>(origin)];
}

Value reportOf(const Plan &plan, const Conversion &conversion, const std::vector<std::string> &files)
{
    Value::List tensors;
    for (const PlannedTensor &planned : plan.tensors) {
        tensors.emplace_back(
            Value::Map{{"key", planned.key},
                       {"dtype", planned.tensor ? Value(dtypeName(planned.tensor->dtype())) : Value()},
                       {"shape", planned.tensor ? Value::listOf(planned.tensor->shape()) : Value()},
                       {"origin", originName(planned.origin)},
                       {"from", Value::listOf(planned.sources)},
                       {"expression", planned.expression}});
    }
    Value report = Value::Map{{"output", conversion.request.path},
                              {"format", conversion.format->name},
                              {"written", !files.empty()},
                              {"files", Value::listOf(files)},
                              {"bytes", conversion.tensorBytes},
                              {"root", plan.source.root()},
                              {"other_roots", Value::listOf(plan.source.otherRoots())},
                              {"target_root", plan.target ? Value(plan.target->root()) : Value()},
                              {"missing", Value::listOf(plan.missing)},
                              {"unused", Value::listOf(plan.unused)},
                              {"dropped", Value::listOf(plan.dropped)},
                              {"left_out", Value::listOf(plan.leftOut)}};
    addDiagnostics(report, conversion.diagnostics);
    report.set("tensors", std::move(tensors));
    return report;
}

void printPlan(const Plan &plan)
{
    std::vector<std::vector<std::string>> rows;
    rows.reserve(plan.tensors.size());
    for (const PlannedTensor &planned : plan.tensors)
        rows.push_back(
            {planned.key, planned.tensor ? describe(*planned.tensor) : "?", "<- " + planned.expression});
    printTable(rows);
}

void printOutcome(const Plan &plan, const Conversion &conversion, bool written)
{
    const auto problems =
        std::ranges::count(conversion.diagnostics, Diagnostic::Severity::Problem, &Diagnostic::severity);
    const std::string roots = "root: " + describeRoot(plan.source) +
                              (plan.target ? "; target root: " + describeRoot(*plan.target) : "");
    if (problems > 0) {
        printLine(fmt::format("{} is not written: {} ({})", conversion.request.path,
                              counted(problems, "problem"), roots));
        return;
    }
    printLine(
        fmt::format("{} {}: {}, {} ({})", written ? "wrote" : "would write", conversion.request.path,
                    counted(std::ranges::count_if(conversion.output->items(), &Item::isTensor), "tensor"),
                    formatBytes(conversion.tensorBytes), roots));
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

    const Plan plan = makePlan(request);
    Conversion conversion = prepareConversion(plan, output);
    if (arguments.has("--dry-run") && !arguments.json())
        printPlan(plan);
    printDiagnostics(conversion.diagnostics, request.recipe.path);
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
