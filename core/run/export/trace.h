#pragma once

#include "core/run/export/open_model.h"

// A stored trace is a safetensors file with the tensors of description.h, and the graph's JSON as the bytes
// of the tensor `graph`. The metadata `tensorgraft_trace` has the version of this layout.
namespace tensorgraft {

bool isTrace(const std::string &path);

/// Nothing runs. Throws FileError.
ProgramPtr openTrace(const std::string &path, const Context &context);
/// Of a file that is open. Throws Error.
ProgramPtr traceIn(const CheckpointPtr &trace, const std::string &name, const Context &context);

struct RecordedModel {
    /// What the file is to hold.
    CheckpointPtr content;
    ProgramPtr program;
    /// The model's folder, or null.
    CheckpointPtr source;
};

/// Runs the model in a child process. Throws Error, saying what to do, or Cancelled.
RecordedModel recordTrace(const std::string &model, const ModelOptions &options, const Context &context);

} // namespace tensorgraft
