#pragma once

#include "core/jobs/convert.h"
#include "core/jobs/prove.h"

namespace tensorgraft::jobs {

struct PortRequest {
    ProveRequest proof;
    OutputRequest output;
    std::optional<DType> dtype;
    /// Progress counts layers until this is called, and then bytes. May be empty.
    std::function<void()> beforeWriting;
};

PortRequest portRequestFrom(const Options &options);

struct PortResult : Result {
    ProveOutcome proof;
    /// Empty when the proof has a problem.
    std::optional<ConvertResult> conversion;
    std::string output;

    Value json() const;
};

/// Runs the models' code, and writes the output only when nothing is wrong with the proof.
PortResult run(const PortRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
