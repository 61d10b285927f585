#pragma once

#include "core/jobs/match.h"
#include "core/jobs/output_guard.h"
#include "core/jobs/program_pair.h"
#include "core/prove/prove.h"

namespace tensorgraft::jobs {

/// `match --prove`. Making one opens nothing.
struct ProveRequest {
    PairRequest models;
    MatchOptions matching;
    /// In seconds, for the search.
    double timeLimit = 600;
    std::vector<std::string> allow;
    /// Where to write the recipe; empty for nowhere.
    std::string output;
    bool force = false;
    /// Whether the context's device counts, whatever model files say.
    bool overridesDevice = false;
};

/// `output` is the option that names the recipe.
ProveRequest proveRequestFrom(const Options &options, std::string_view output);
/// Throws Error for an option that only `--prove` takes.
void checkWithoutProof(const Options &options);

struct ProveOutcome : MatchOutcome {
    /// Its `found` has moved to the outcome.
    ProofReport report;
    /// The recipe's text, which is kept also when the proof fails.
    std::string recipe;
    std::string device;
    InputFiles inputs;

    /// Whether the models agree, with every weight that the student reads.
    bool isProved() const { return report.inputs > 0 && report.failure.empty() && report.unproved.empty(); }
    Value json() const;
};

/// Runs the models' code. Progress counts layers.
ProveOutcome run(const ProveRequest &request, const Context &context = {});

/// Calls `work` for the context's device, and again for the CPU if a GPU's memory runs out. `device` gets its
/// name.
void runOnDevice(const ProgramPair &pair, const ProveRequest &request, std::string &device,
                 const Context &context, const std::function<void(const ProofRequest &)> &work);
Diagnostics diagnosticsOf(const ProofReport &report);

} // namespace tensorgraft::jobs
