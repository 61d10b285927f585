#pragma once

#include "core/jobs/lora_output.h"

namespace tensorgraft::jobs {

struct LoraMergeRequest {
    PlanSource base;
    std::vector<PlanSource> adapters;
    /// One for each adapter, or none.
    std::vector<double> strengths;
    LoraOutput how;
};

/// Opens BASE and ADAPTER in their --variant. From --strengths, and those of loraOutputFrom().
LoraMergeRequest openLoraMergeRequest(const Options &options, const Context &context = {});

ConvertResult run(const LoraMergeRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
