#include "app/cli/proof_options.h"

#include "app/cli/model_options.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft::cli {

std::vector<Parameter> withProofParameters(std::vector<Parameter> own)
{
    own.insert(own.end(), {{"--teacher", "M", "The model that runs SOURCE, where that is a bare checkpoint"},
                           {"--student", "M", "The same for TARGET"},
                           {"--input", "FILE", "Example inputs, in place of those made from the model"},
                           {"--seed", "N", "For the inputs that are made (default 0)"},
                           {"--time-limit", "SECONDS", "When the search gives up (default 600)"},
                           {"--device", "DEVICE", "Where the models run: auto, cpu, cuda or cuda:N"}});
    return withModelParameters(std::move(own));
}

void printProof(const jobs::ProveOutcome &outcome)
{
    const auto &report = outcome.report;
    if (outcome.recipe.empty())
        return;
    const std::string all = counted(report.proved + std::ssize(report.unproved), "weight");
    if (!report.failure.empty())
        printLine(fmt::format("not proved: found {} of {} in {}", report.proved, all,
                              counted(report.trials, "trial")));
    else if (report.pairedOutputs.empty())
        printLine(
            fmt::format("proved {} of {} on {}", report.proved, all, counted(report.inputs, "fresh input")));
    else
        printLine(fmt::format("proved {} of {} on {}: the outputs agree to a relative {:.1g}", report.proved,
                              all, counted(report.inputs, "fresh input"), report.error));
}

} // namespace tensorgraft::cli
