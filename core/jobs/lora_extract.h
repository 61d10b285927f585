#pragma once

#include "core/jobs/lora_output.h"

namespace tensorgraft::jobs {

struct LoraExtractRequest {
    PlanSource base;
    PlanSource tuned;
    std::int64_t rank = 0;
    std::int64_t seed = 0;
    LoraOutput how;
};

/// Opens BASE and TUNED in their --variant. From --rank, --seed, and those of loraOutputFrom().
LoraExtractRequest openLoraExtractRequest(const Options &options, const Context &context = {});

struct LoraExtractResult : ConvertResult {
    struct Layer {
        std::string module;
        /// The Frobenius norm of the layer's change, and the share of it by which the halves miss it. Empty
        /// where they were not computed.
        std::optional<double> norm;
        std::optional<double> error;
    };

    std::int64_t rank = 0;
    std::vector<Layer> layers;
    /// The tuned model's keys that the adapter holds as they are.
    std::vector<std::string> whole;

    /// As a layer's, of all layers together. Empty unless each has one.
    std::optional<double> error() const;
    Value json() const;
};

LoraExtractResult run(const LoraExtractRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
