#pragma once

#include "app/cli/command.h"
#include "core/jobs/prove.h"

// What `match --prove` and `port` share.
namespace tensorgraft::cli {

/// A command's own, followed by those that say what runs, and on what.
std::vector<Parameter> withProofParameters(std::vector<Parameter> own);

/// How far the proof came, in a line. Nothing when the models did not run.
void printProof(const jobs::ProveOutcome &outcome);

} // namespace tensorgraft::cli
