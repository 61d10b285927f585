#include "app/cli/command.h"
#include "app/cli/conversion_output.h"
#include "app/cli/until_exit.h"
#include "core/base/text.h"
#include "core/jobs/device.h"
#include "core/jobs/lora_convert.h"
#include "core/jobs/lora_extract.h"
#include "core/jobs/lora_merge.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

using enum Parameter::Count;

void printDetails(const jobs::ConvertResult & /*result*/) {}

void printDetails(const jobs::LoraExtractResult &result)
{
    std::vector<Row> rows = {{"layer", "change", "error"}};
    for (const jobs::LoraExtractResult::Layer &layer : result.layers) {
        if (layer.norm && layer.error)
            rows.push_back({layer.module, fmt::format("{:.4g}", *layer.norm),
                            fmt::format("{:.2f}%", 100 * *layer.error)});
    }
    if (!result.ok() || rows.size() == 1)
        return;
    if (const std::optional<double> error = result.error())
        rows.push_back({"all layers", "", fmt::format("{:.2f}%", 100 * *error)});
    printTable(rows);
    if (!result.whole.empty())
        printLine(fmt::format("{} kept whole: {}", counted(std::ssize(result.whole), "tensor"),
                              listSome(result.whole)));
}

template <auto OpenRequest>
Status runJob(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const auto request = OpenRequest(arguments, context);
    const auto &result = untilExit(jobs::run(request, ProgressBar("converting").following(context)));
    return show(result, arguments, [&] {
        if (request.how.dryRun) {
            printRecipe(result);
            return;
        }
        printDetails(result);
        printOutcome(result);
    });
}

std::vector<Parameter> withSharedParameters(std::vector<Parameter> own)
{
    own.insert(own.end(), {variantParameter(),
                           {"--dtype", "D", "Cast floating tensors to this dtype"},
                           {"--save-recipe", "RECIPE", "Keep the recipe, with which convert writes the same"},
                           {"--dry-run", "", "Print the recipe, and write nothing"},
                           {"--force", "", "Replace OUT if it exists"},
                           allowParameter()});
    return own;
}

Parameter deviceParameter()
{
    return {"--device", "DEVICE", "Where arithmetic runs: auto, cpu, cuda or cuda:N"};
}

} // namespace

Command loraMergeCommand()
{
    return {
        "lora merge", "Fold adapters into their base",
        withSharedParameters({
            {"BASE", "", "The model that the adapters were trained on", Required},
            {"ADAPTER", "", "A folder of PEFT, or a file of kohya or diffusers", AtLeastOne},
            {"-o,--output", "OUT", "Its extension picks the format; OUT/ is a model's folder", Required},
            {"--strengths", "S,...", "A factor on each adapter's scale (default 1)"},
            {"--format", "F", "Write OUT as a folder of orbax or pytorch-distributed"},
            quantizeParameter(),
            {"--max-shard-size", "N", "The most that one file of a folder holds, such as 2GB (default 5GB)"},
            partParameter(),
            deviceParameter(),
        }),
        runJob<jobs::openLoraMergeRequest>};
}

Command loraExtractCommand()
{
    return {"lora extract", "Make an adapter of the difference between a model and its base",
            withSharedParameters({
                {"BASE", "", "The model before it was tuned", Required},
                {"TUNED", "", "The model after it", Required},
                {"--rank", "N", "The adapter's rank", Required},
                {"-o,--output", "OUT", "A folder, which PEFT loads", Required},
                {"--seed", "N", "For the SVD's random start (default 0)"},
                deviceParameter(),
            }),
            runJob<jobs::openLoraExtractRequest>};
}

Command loraConvertCommand()
{
    return {"lora convert", "Write an adapter in another dialect",
            withSharedParameters({
                {"ADAPTER", "", "A folder of PEFT, or a file of kohya or diffusers", Required},
                {"--to", "DIALECT", "peft, kohya or diffusers", Required},
                {"-o,--output", "OUT", "A folder for peft, and otherwise a .safetensors file", Required},
                {"--base", "BASE", "The model that it is for, where its names do not tell the modules"},
                {"--network", "NAME",
                 "The one network that the output is for: unet, transformer, text_encoder..."},
                {"--scale", "X", "The scale of an adapter that states none; diffusers takes 1"},
            }),
            runJob<jobs::openLoraConvertRequest>};
}

} // namespace tensorgraft::cli
