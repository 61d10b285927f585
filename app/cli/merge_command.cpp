#include "app/cli/command.h"
#include "app/cli/conversion_output.h"
#include "app/cli/until_exit.h"
#include "core/jobs/merge.h"

namespace tensorgraft::cli {
namespace {

Status merge(const Arguments &arguments, const Context &context)
{
    const auto planned = std::make_shared<const jobs::PlanResult>(
        jobs::run(jobs::openMergeRequest(arguments, context), context));
    const jobs::ConvertRequest request = jobs::mergeConversionFrom(arguments, planned);
    const jobs::ConvertResult &result =
        untilExit(jobs::run(request, ProgressBar("merging").following(context)));
    return show(result, arguments, [&] { (request.dryRun ? printRecipe : printOutcome)(result); });
}

} // namespace

Command mergeCommand()
{
    using enum Parameter::Count;
    return {
        "merge",
        "Merge models, by a method or by a mergekit file",
        {
            {"MODEL", "", "A mergekit config, or with --method the models", AtLeastOne},
            {"-o,--output", "OUT", "Its extension picks the format; OUT/ is a model's folder", Required},
            {"--format", "F", "Write OUT as a folder of orbax or pytorch-distributed"},
            {"--method", "M",
             "linear, slerp, task_arithmetic, ties, dare_linear, dare_ties, della, della_linear, model_stock "
             "or passthrough"},
            {"--base", "B", "The model that the others were tuned from"},
            {"--weights", "W,...", "One for each model but the base (default 1)"},
            {"--density", "X", "The share of each model's changes that is kept; one for all, or a list"},
            {"--t", "X",
             "For slerp: 0 is the base and 1 the other (default 0.5); a list goes over the layers"},
            {"--set", "K=V", "Another parameter of the method, such as normalize=false", Any},
            {"--tokenizer", "T", "Align the vocabularies to base, union, or a folder's tokenizer"},
            {"--map", "MODEL=R", "A recipe that brings this model into the others' layout", Any},
            {"--seed", "N", "For the random methods (default 0)"},
            {"--dtype", "D", "The output's dtype"},
            {"--root", "P", "The subtree that holds each model's weights; / is the whole file"},
            variantParameter(),
            quantizeParameter(),
            {"--max-shard-size", "N", "The most that one file of a folder holds, such as 2GB (default 5GB)"},
            partParameter(),
            {"--save-recipe", "RECIPE", "Keep the recipe that does the merge"},
            {"--dry-run", "", "Print the recipe, and write nothing"},
            {"--force", "", "Replace OUT if it exists"},
            allowParameter(),
        },
        merge};
}

} // namespace tensorgraft::cli
