#pragma once

#include "core/edit/repair_edits.h"
#include "core/io/file.h"
#include "core/jobs/plan.h"
#include "core/prove/review.h"
#include "core/run/export/open_model.h"

namespace tensorgraft::jobs {

/// What a proof, or one that is still running, says of a plan's links.
struct Judgement {
    PlanResultPtr plan;
    LinkVerdicts links;

    /// Whether the other plan is of the same files, as they were read, and the same roots.
    bool isOfFilesOf(const PlanResult &other) const;
    /// Whether it also makes the same tensors in the same way, for the same config.
    bool covers(const PlanResult &other) const;
    /// Whether it also has the same dtypes, metadata and all else that reaches the output.
    bool coversWholeOutput(const PlanResult &other) const;
};

using JudgementPtr = std::shared_ptr<const Judgement>;

/// What is left of it for the plan's config: under another one, no link is proved. May be null.
JudgementPtr underConfigOf(const PlanResult &plan, JudgementPtr judgement);

/// `judgement` is null, or from underConfigOf(). It counts only for a tensor that is made as it was then.
LinkVerdict verdictOn(const PlannedTensor &planned, const PlanResult &plan, const Judgement *judgement);

/// Proves a recipe as it stands. Making one opens nothing.
struct ReviewRequest {
    /// With one source and a target.
    PlanResultPtr plan;
    /// The models that run them; empty for files that are models themselves.
    std::string sourceCode;
    std::string targetCode;
    ModelOptions options;
    /// A file of inputs, or empty.
    std::string inputs;
    /// See tensorgraft::ReviewRequest.
    std::function<void(Judgement)> onVerdicts;
};

struct ReviewOutcome : Result {
    Judgement judgement;
    /// Its `links` have moved to the judgement.
    Review review;
    std::string device;
    /// The weights, code and inputs that the proof rests on.
    std::vector<FileStamp> files;
    /// And all that Python read to build the models; null if it did not run.
    std::shared_ptr<const Dependencies> dependencies;
    /// What the recipe writes of configs and code, and the run has not read.
    std::vector<std::string> unreadConfigs;

    bool isProved() const { return review.isProved() && Result::ok(); }
    /// Whether the models disagree, by their weights or by their code.
    bool showsDifference() const;
    bool canRepair() const { return !review.refuted.empty() || !review.lacking.empty(); }

    /// Throws FileError for anything on disk that the proof rests on, and that has changed.
    void requireFilesUnchanged() const;

    // These two plan, and throw Error when the files are no longer those of the proof.

    /// With what was found for the refuted and the lacking links, unless they have been edited since.
    Repair repaired(const PlanRequest &request) const;
    /// Without the doubts of rules that make only what is proved.
    Recipe withoutSettledDoubts(const PlanRequest &request) const;
};

/// Runs the models' code. Progress counts layers.
ReviewOutcome run(const ReviewRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
