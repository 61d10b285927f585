#pragma once

#include "core/jobs/lend.h"

// Any command by its name, for the front ends that are guests in another program.
namespace tensorgraft::jobs {

/// What progress counts from now on.
struct Stage {
    /// "converting".
    std::string activity;
    bool countsBytes = false;
};

struct Call {
    /// One of the command line's, as in "convert". Besides, "open" lends the tensors of FILE, and "load"
    /// those that "convert" would write.
    std::string command;
    Options options;
    /// Called before the progress that it is about.
    std::function<void(const Stage &)> onStage = [](const Stage &) {};
};

struct CallResult {
    bool ok = false;
    Diagnostics diagnostics;
    /// The command's JSON.
    Value fields;
    /// The text of the recipe that was found, if any.
    std::string recipe;
    std::vector<LentTensor> tensors;
};

template <typename Outcome>
CallResult callResultOf(const Outcome &outcome, std::string recipe = {})
{
    return {outcome.ok(), outcome.diagnostics, outcome.json(), std::move(recipe)};
}

/// In a guest, a command that runs models does so in a helper process, which sees files alone. The context's
/// device is that of the options.
CallResult run(const Call &call, Context context = {});

/// Runs a guest's work with all that a job expects around it.
void asGuest(const std::stop_token &stop, const std::function<void()> &work);

} // namespace tensorgraft::jobs
