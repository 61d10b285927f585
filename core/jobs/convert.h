#pragma once

#include "core/jobs/output_guard.h"
#include "core/jobs/plan.h"

namespace tensorgraft::jobs {

struct TaskReport;

struct ConvertRequest {
    PlanResultPtr planned;
    OutputRequest output;
    bool dryRun = false;
    /// Kinds of problem, besides those that the plan's request allows.
    std::vector<std::string> allow;
    /// Where to save the recipe; empty for nowhere.
    std::string recipeOutput;
    /// What the job reads besides the plan's files.
    InputFiles alsoRead;
    /// The sources are the ranks of one model, and the output is to be that model.
    bool joinsRanks = false;
    /// The plan's recipe is not the user's own, but that of an option such as --drop-layers.
    bool hasShortcut = false;
};

/// From those of outputRequestFrom(), SOURCE, --join, --dry-run, --allow and --save-recipe.
ConvertRequest convertRequestFrom(const Options &options, PlanResultPtr planned);

struct ConvertResult : Result {
    PlanResultPtr planned;
    Conversion conversion;
    /// Whether something that is there was, or would be, replaced.
    bool replaces = false;
    /// The paths written.
    std::vector<std::string> files;
    /// Null without --part. With it, only the task that publishes has `files`.
    std::shared_ptr<const TaskReport> task;

    std::string_view formatName() const;
    bool hasSeveralSources() const;
    /// Under their names in the output.
    const std::vector<PlannedTensor> &tensors() const;
    Value json() const;
};

/// Writes the output whole, or with a problem not at all. Progress counts bytes.
ConvertResult run(const ConvertRequest &request, const Context &context = {});

/// From --output, --format, --force, --max-shard-size, --quantize and --part.
OutputRequest outputRequestFrom(const Options &options);

/// Throws FileError for an output that cannot describe a merge of these models.
void checkMergeFits(const PlanResult &merge, const OutputRequest &output);

/// For a job that works for long before it has a plan. Throws FileError for an output that is there already,
/// has no format, or holds the recipe that is to be saved.
void checkOutputEarly(const OutputRequest &output, const std::string &recipeOutput);

/// The extensions that choose a format, with their dot.
std::vector<std::string_view> outputExtensions();

} // namespace tensorgraft::jobs
