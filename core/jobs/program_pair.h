#pragma once

#include "core/jobs/model_options.h"

namespace tensorgraft::jobs {

/// A source or a target of `match --prove` or `port`.
struct ModelWithWeights {
    /// A model, or with `code` any checkpoint.
    std::string path;
    /// The model that runs the checkpoint, or empty.
    std::string code;
    /// Empty for detection.
    std::string root;
    /// See ModelRequest.
    Value::Map replacedFiles;
};

struct PairRequest {
    ModelWithWeights source;
    ModelWithWeights target;
    ModelOptions options;
    /// A file of inputs, or empty.
    std::string inputs;
    std::string variant;
};

/// From SOURCE, TARGET, --teacher, --student, the roots, --input, --variant and the options of models.
PairRequest pairRequestFrom(const Options &options);

/// With what each model file says in the place of its name. Throws FileError for one that a proof cannot
/// take.
PairRequest withModelFilesRead(PairRequest request);

/// The one device that the request's model files choose, or else `otherwise`. Throws FileError for one that
/// does not work, and for two.
std::string deviceOfModelFiles(const PairRequest &request, const std::string &otherwise);

/// Builds both models, which runs their code. `files` gets all that is read.
ProgramPair openPair(const PairRequest &request, std::vector<CheckpointPtr> &files, const Context &context);

} // namespace tensorgraft::jobs
