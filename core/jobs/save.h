#pragma once

#include "core/jobs/output_guard.h"
#include "core/jobs/result.h"

namespace tensorgraft::jobs {

/// For what is not a conversion's output: trained weights, one exported tensor.
struct SaveRequest {
    CheckpointPtr content;
    OutputRequest output;
    InputFiles inputs;
    std::vector<std::string> allow;
};

/// Writes all of the content, or with a problem nothing.
Result run(const SaveRequest &request, const Context &context = {});

/// A recipe, a table or a picture, whole or not at all. Throws FileError.
void saveFile(const std::string &path, std::string_view bytes, bool force, const InputFiles &inputs);

} // namespace tensorgraft::jobs
