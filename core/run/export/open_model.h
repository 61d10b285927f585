#pragma once

#include "core/base/value.h"
#include "core/run/program/program.h"

// Programs from what people have. All but a `.pt2` file and a stored trace are built and exported by
// resources/export, in a child process, which runs the model's code.
namespace tensorgraft {

class Dependencies;

struct ModelOptions {
    /// A path, or a name on the PATH.
    std::string python = "python3";
    /// Whether any folder's own code may run.
    bool trustRemoteCode = false;
    /// Text for the model's tokenizer, in the place of made-up tokens.
    std::string prompt;
    /// What to export for, as the teacher takes them. Without any, examples are made from the model.
    KeyedTensors inputs;
    std::int64_t seed = 0;
    /// The folders whose own code may run in any case.
    std::vector<std::string> trustedFolders;
};

struct ModelRequest {
    /// Something that namesModel().
    std::string model;
    /// Without this, a model that is built by name is not pretrained, and its parameters may lack data.
    bool needsWeights = true;
    /// For a folder: JSON files that its library is to read in place of those there, as texts. Null hides
    /// one.
    Value::Map replacedFiles;
    /// For a folder: the weights that those files describe, if they are not its own. One map of whole keys.
    CheckpointPtr replacedWeights;
};

/// Whether it is a `.pt2` file, a stored trace, a folder of transformers, timm or diffusers, `timm:NAME`,
/// `torchvision:NAME` or `FILE.py:NAME`. Runs nothing.
bool namesModel(const std::string &text);

/// Throws Error, saying what to do, or Cancelled.
ProgramPtr openModelProgram(const ModelRequest &request, const ModelOptions &options, const Context &context);

struct ProgramPair {
    ProgramPtr teacher;
    ProgramPtr student;
    /// Usually null. For a student whose tables are built for another size of input: its twin that takes the
    /// teacher's.
    ProgramPtr studentAtTeachersSize;
    /// Of their graphs. Null when no Python was needed.
    std::shared_ptr<const Dependencies> dependencies;
};

/// Both for the same examples, as far as they can take them, and from one child process.
ProgramPair openModelPair(const ModelRequest &teacher, const ModelRequest &student,
                          const ModelOptions &options, const Context &context);

/// One for each of the student's inputs, in its order and layout, from one for each of the teacher's. Throws
/// Error when the student needs what the teacher does not take.
KeyedTensors inputsOfStudent(const Program &teacher, const Program &student,
                             const KeyedTensors &teachersInputs);

} // namespace tensorgraft
