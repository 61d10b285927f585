#include "app/cli/proof_options.h"
#include "core/base/text.h"
#include "core/jobs/device.h"
#include "core/jobs/port.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

void printOutcome(const jobs::PortResult &result)
{
    printProof(result.proof);
    if (result.proof.isWritten)
        printLine(fmt::format("wrote {}: {}", result.proof.output,
                              counted(std::ssize(result.proof.found.suggestions), "rule")));
    if (!result.ok()) {
        printLine(fmt::format("{} is not written: {}", result.output, countProblems(result.diagnostics)));
        return;
    }
    const auto &written = result.conversion->conversion;
    printLine(fmt::format("wrote {}: {}, {}", result.output, counted(written.tensorCount, "tensor"),
                          formatBytes(written.tensorBytes)));
}

Status run(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    jobs::PortRequest request = jobs::portRequestFrom(arguments);
    std::optional<ProgressBar> bar(std::in_place, "proving");
    Context current = bar->following(context, "of the layers");
    request.beforeWriting = [&] { current = bar.emplace("converting").following(context); };
    Context shown = context;
    shown.onProgress = [&](std::int64_t done, std::int64_t total) { current.progress(done, total); };
    const jobs::PortResult result = jobs::run(request, shown);
    bar.reset();
    return show(result, arguments, [&] { printOutcome(result); });
}

} // namespace

Command portCommand()
{
    using enum Parameter::Count;
    return {
        "port", "Move a model's weights into another implementation, and prove it by running both",
        withProofParameters({
            {"SOURCE", "",
             "The trained model: a folder, a .pt2 file, timm:NAME, torchvision:NAME or FILE.py:NAME",
             Required},
            {"TARGET", "", "The model to fill, likewise", Required},
            {"-o,--output", "OUT", "Its extension picks the format; OUT/ is a model's folder", Required},
            {"--save-recipe", "RECIPE", "Keep the recipe, also when the proof fails"},
            {"--root", "P", "The source's subtree that holds the weights; / is the whole file"},
            {"--target-root", "P", "The same for the target"},
            {"--values", "WHEN", "Learn from a target that holds the same weights: auto, always or never"},
            variantParameter(),
            {"--dtype", "D", "Cast floating tensors to this dtype, not to the target's"},
            {"--format", "F", "Write OUT as a folder of orbax or pytorch-distributed"},
            {"--max-shard-size", "N", "The most that one file of a folder holds, such as 2GB (default 5GB)"},
            allowParameter(),
            {"--force", "", "Replace OUT and RECIPE if they exist"},
        }),
        run};
}

} // namespace tensorgraft::cli
