#include "core/jobs/convert.h"

#include "core/base/diagnostic_report.h"
#include "core/compute/compute.h"
#include "core/engine/float8_output.h"
#include "core/engine/gguf_output.h"
#include "core/engine/quantisation.h"
#include "core/engine/shards.h"
#include "core/formats/format.h"
#include "core/jobs/planned_source.h"
#include "core/jobs/ranks.h"
#include "core/jobs/save.h"
#include "core/jobs/task.h"
#include "core/jobs/writing.h"
#include "core/plan/sources.h"

namespace tensorgraft::jobs {
namespace {

/// `isKept` says that the output stores the tensor as it is stored now, and does not decode it.
Value reportOf(const PlannedTensor &planned, bool isKept)
{
    constexpr std::string_view origins[] = {"rule", "copied", "kept", "initialised", "tied"};
    Value report = Value::Map{{"key", planned.key},
                              {"dtype", planned.tensor ? Value(dtypeName(planned.tensor->dtype())) : Value()},
                              {"shape", planned.tensor ? Value::listOf(planned.tensor->shape()) : Value()},
                              {"origin", origins[static_cast<int>(planned.origin)]},
                              {"from", Value::listOf(planned.sources)},
                              {"expression", planned.expression}};
    if (const std::string stored = planned.tensor && isKept ? planned.tensor->storedAs() : "";
        !stored.empty())
        report.set("stored_as", stored);
    return report;
}

Value reportOf(const FolderFile &file)
{
    constexpr std::string_view actions[] = {"converted", "copied", "rewritten", "written", "left"};
    return Value::Map{
        {"path", file.path}, {"action", actions[static_cast<int>(file.action)]}, {"reason", file.reason}};
}

/// The source, where the output is the same model in another format or dtype.
const Checkpoint *originalOf(const PlanResult &planned)
{
    const PlanRequest &request = planned.request;
    const bool isCopy = request.recipe.rules.empty() && !request.target && request.sources.size() == 1 &&
                        planned.plan.source.isDetected();
    return isCopy ? request.sources.front().checkpoint.get() : nullptr;
}

/// A second plan fills a target that stores float8, or makes a transformers model again of a GGUF model that
/// goes into a folder as it is.
PlanResultPtr planToWrite(const ConvertRequest &request, const Context &context)
{
    const PlanResult &given = *request.planned;
    const PlanRequest &asked = given.request;
    if (const CheckpointPtr target =
            asked.target && namesFloat8(request.output.quantize) ? quantisingTarget(asked.target) : nullptr) {
        PlanRequest quantising = asked;
        quantising.target = target;
        return std::make_shared<PlanResult>(run(std::move(quantising), context));
    }
    const bool isFolder = request.output.format.empty() && request.output.path.ends_with('/');
    if (!isFolder || asked.target || asked.sources.size() > 1 ||
        (!asked.recipe.text.empty() && !request.hasShortcut))
        return request.planned;
    std::optional<Plan> plan = planFolderOfGguf(given.plan, asked.dtype, context);
    return plan ? std::make_shared<PlanResult>(
                      PlanResult{{given.diagnostics, given.recipePath}, asked, std::move(*plan)})
                : request.planned;
}

} // namespace

OutputRequest outputRequestFrom(const Options &options)
{
    return {options.text("--output"),
            options.has("--force"),
            options.has("--max-shard-size") ? parseByteSize(options.text("--max-shard-size")) : 0,
            options.text("--format"),
            options.text("--quantize"),
            options.text("--part")};
}

ConvertRequest convertRequestFrom(const Options &options, PlanResultPtr planned)
{
    if (options.has("--save-recipe") && planned->request.recipe.text.empty())
        throw Error("--save-recipe keeps the recipe of --drop-layers or --add-tokens, and neither is given");
    std::vector<std::string> recipes = recipesOfMaps(options);
    std::ranges::copy(options.all("--join"), std::back_inserter(recipes));
    return {std::move(planned),
            outputRequestFrom(options),
            options.has("--dry-run"),
            options.all("--allow"),
            options.text("--save-recipe"),
            {.others = std::move(recipes)},
            std::ranges::any_of(options.all("SOURCE"), namesRanks) && !options.has("--join") &&
                !namesRanks(options.text("--output")),
            options.has("--drop-layers")};
}

void checkMergeFits(const PlanResult &merge, const OutputRequest &output)
{
    const Checkpoint &first = *merge.request.sources.front().checkpoint;
    if (first.contents().format == "gguf" && output.path.ends_with('/'))
        throw FileError(first.path(),
                        "a merge of GGUF files has their names and no config; write it as .gguf, and "
                        "convert that into a folder");
}

void checkOutputEarly(const OutputRequest &output, const std::string &recipeOutput)
{
    const auto nothing = std::make_shared<const Checkpoint>(Contents{mapNode({})});
    const Conversion empty = prepareConversion(makePlan({.sources = {{nothing}}}), output, {});
    // Only its plan tells a task whether the output that is there is its own.
    if (output.part.empty())
        guardConversion(empty, {});
    if (!recipeOutput.empty())
        checkApart(recipeOutput, output.path);
}

std::vector<std::string_view> outputExtensions()
{
    std::vector<std::string_view> extensions;
    for (const Format &format : allFormats())
        std::ranges::copy(format.extensions, std::back_inserter(extensions));
    return extensions;
}

std::string_view ConvertResult::formatName() const
{
    return conversion.format->name;
}

const std::vector<PlannedTensor> &ConvertResult::tensors() const
{
    return conversion.mapped.empty() ? planned->plan.tensors : conversion.mapped;
}

bool ConvertResult::hasSeveralSources() const
{
    return joinsSources(planned->plan);
}

Value ConvertResult::json() const
{
    const Plan &plan = planned->plan;
    Value::List reports;
    std::vector<std::string> leftOut = plan.leftOut;
    for (const PlannedTensor &tensor : tensors()) {
        if (conversion.omitted.contains(tensor.tensor.get()))
            leftOut.push_back(tensor.key);
        else
            reports.push_back(reportOf(tensor, !conversion.mapped.empty()));
    }
    Value::List folderFiles;
    for (const FolderFile &file : conversion.folder.files)
        folderFiles.push_back(reportOf(file));
    // The names of several sources are no roots to choose from.
    const bool isJoined = hasSeveralSources();
    Value report =
        Value::Map{{"output", conversion.request.path},
                   {"format", formatName()},
                   {"written", !files.empty()},
                   {"files", Value::listOf(files)},
                   {"bytes", conversion.tensorBytes},
                   {"root", plan.source.root()},
                   {"other_roots", isJoined ? Value::List() : Value::listOf(plan.source.otherRoots())},
                   {"target_root", plan.target ? Value(plan.target->root()) : Value()},
                   {"missing", Value::listOf(plan.missing)},
                   {"unused", Value::listOf(plan.unused)},
                   {"dropped", Value::listOf(plan.dropped)},
                   {"left_out", Value::listOf(leftOut)},
                   {"folder", textOrNull(conversion.folder.origin)},
                   {"folder_files", std::move(folderFiles)}};
    if (task)
        report.set("part", jsonOf(*task));
    addDiagnostics(report, diagnostics);
    report.set("tensors", std::move(reports));
    return report;
}

ConvertResult run(const ConvertRequest &request, const Context &context)
{
    if (request.planned->merge)
        checkMergeFits(*request.planned, request.output);
    const PlanResultPtr written = planToWrite(request, context);
    const PlanResult &planned = *written;
    Policy policy(planned.request);
    policy.allow(request.allow);
    compute::checkDevice(context.device);

    Log log(policy, context);
    InputFiles inputs = inputFilesOf(planned.request);
    std::ranges::copy(request.alsoRead.checkpoints, std::back_inserter(inputs.checkpoints));
    std::ranges::copy(request.alsoRead.others, std::back_inserter(inputs.others));
    ConvertResult result{{.recipePath = planned.recipePath},
                         written,
                         prepareConversion(planned.plan, request.output, context, &planned.request)};
    if (request.joinsRanks)
        log.add(checkRanksAreJoined(planned.plan));
    if (!request.output.part.empty()) {
        runTask(request, inputs, originalOf(planned), log, result);
        return result;
    }
    result.replaces = checkWriting(result.conversion, inputs, originalOf(planned), log);
    if (!request.recipeOutput.empty()) {
        guardFile(request.recipeOutput, request.output.force, inputs);
        checkApart(request.recipeOutput, result.conversion.request.path);
    }
    if (!request.dryRun)
        result.files = write(result.conversion, inputs, log, log.context());
    // Also after a problem, since the recipe is where that is mended.
    if (!request.dryRun && !request.recipeOutput.empty())
        saveFile(request.recipeOutput, planned.request.recipe.text, request.output.force, inputs);
    result.diagnostics = log.diagnostics();
    return result;
}

} // namespace tensorgraft::jobs
