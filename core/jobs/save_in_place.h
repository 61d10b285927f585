#pragma once

#include "core/jobs/plan.h"

namespace tensorgraft::jobs {

/// An editor's Save: the one job that may replace its input, and so only after the user was asked.
struct SaveInPlaceRequest {
    /// Of one source, and no target. What lies outside the root is kept, whatever the recipe says.
    PlanRequest plan;
    bool dryRun = false;
};

struct SaveInPlaceResult : Result {
    /// Where the paths start.
    std::string folder;
    /// Both are empty when the recipe changes nothing.
    std::vector<std::string> written;
    std::vector<std::string> removed;
    std::int64_t bytes = 0;
};

/// Replaces the files that change, all in one step, or with a problem none. No recipe can allow a loss.
/// Throws FileError for a checkpoint that cannot or may not be replaced, and nothing once it is replaced.
/// Progress counts bytes.
SaveInPlaceResult run(const SaveInPlaceRequest &request, const Context &context = {});

/// Clears what a save that was killed, or could not tidy up, has left; the checkpoint stays the old or the
/// new one that it is. The arguments are those of its dry run's result. Returns whether nothing is left.
bool tidyAfterSave(const std::string &folder, const std::vector<std::string> &written);

} // namespace tensorgraft::jobs
