#pragma once

#include "core/jobs/model_options.h"
#include "core/jobs/output_guard.h"
#include "core/jobs/result.h"

namespace tensorgraft::jobs {

struct RecordRequest {
    std::string model;
    ModelOptions options;
    /// The inputs of the first run, as readSamples() takes them; empty for the model's own.
    std::string inputFile;
    std::vector<std::string> inputKeys;
    OutputRequest output;
};

RecordRequest recordRequestFrom(const Options &options);

struct RecordResult : Result {
    std::string output;
    std::int64_t runs = 0;
    std::int64_t ops = 0;
    std::int64_t weights = 0;

    Value json() const;
};

/// Runs the model's code.
RecordResult run(const RecordRequest &request, const Context &context = {});

} // namespace tensorgraft::jobs
