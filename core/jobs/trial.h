#pragma once

#include "core/jobs/inputs.h"
#include "core/jobs/output_guard.h"
#include "core/jobs/result.h"
#include "core/run/agreement.h"
#include "core/run/export/open_model.h"

// What `verify`, `label` and `distill` share.

namespace tensorgraft::jobs {

/// Making one opens no model, and runs nothing.
struct TrialRequest {
    struct Model {
        /// A TorchScript file, a model file, or something that namesModel(); empty for none.
        std::string path;
        /// These two override the model file, unless they are empty.
        std::string weights;
        std::string root;
        /// The one output that counts, also of stored ones; empty for all.
        std::string output;
        /// Whether its folder's own code may run, whatever `building` says.
        bool trustsCode = false;
    };
    /// One of `file`, `shapes` and `images`, or none: the teacher then gets inputs that are made from a
    /// model, and the student the teacher's.
    struct Inputs {
        std::string file;
        /// As readSamples() and randomSamples() take them.
        std::vector<std::string> keys;
        std::vector<std::string> shapes;
        TensorPtr images;
    };

    Model teacher;
    /// In place of a teacher: a file of its outputs. Without either, the inputs' file holds them.
    std::string expected;
    Model student;
    /// Makes the student's weights.
    std::optional<PlanRequest> plan;
    Inputs inputs;
    Inputs studentInputs;
    /// Overrides the model files, unless it is empty.
    std::string device;
    std::int64_t seed = 0;
    std::int64_t batchSize = 32;
    std::vector<std::string> allow;
    /// What the front end has open besides, which no output may replace either.
    InputFiles alsoOpen;
    /// For models that are built in Python. Its inputs and seed are those above.
    ModelOptions building;
};

/// From the options that docs/command-line.md lists for all three. Opens the files of `--source`.
TrialRequest trialRequestFrom(const Options &options, const Context &context);

struct TrialResult : Result {
    std::int64_t samples = 0;
    /// Where each model ran in the end; empty when it did not.
    std::string teacherDevice;
    std::string studentDevice;

    Value json() const;
};

/// Adds `max_abs`, `cosine` and `top1`.
void addFigures(Value &report, const Agreement &agreement);

} // namespace tensorgraft::jobs
