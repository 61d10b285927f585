#pragma once

#include "core/run/graph_runner.h"

namespace tensorgraft {

/// The models and inputs that verify(), label() and distill() work on.
struct Trial {
    std::optional<ModelSpec> teacher;
    /// In place of a teacher: a file of its outputs, and the one among them that counts, if not all.
    std::string expected;
    std::string expectedKey;
    ModelSpec student;

    /// Has no inputs until openPrograms(), when none were given.
    Samples samples;
    /// The same samples as the student takes them, when that is otherwise.
    std::optional<Samples> studentSamples;
    std::int64_t batchSize = 32;

    const Samples &forStudent() const { return studentSamples ? *studentSamples : samples; }
};

/// Both sides of a trial, where both are Programs. A recorded teacher has no weights, and its first run's
/// inputs.
struct LoadedPrograms {
    LoadedProgram teacher;
    LoadedProgram student;
};

/// A trial's models, loaded. This runs their code.
struct Participants {
    enum class Who { TeacherAlone, Both };

    Participants(const Trial &trial, Who who, const Context &context);

    /// The stored outputs, or the teacher's, after which it is unloaded. Progress counts samples.
    KeyedTensors teacherOutputs(const Trial &trial, const Context &context);
    void unloadTeacher();

    /// Null also for a stored trace, whose outputs are `stored`.
    std::unique_ptr<Runner> teacher;
    KeyedTensors stored;
    std::unique_ptr<Runner> student;
    std::optional<LoadedPrograms> programs;
    /// With a problem among these, the models must not be run.
    Diagnostics diagnostics;
    /// All that was read.
    std::vector<CheckpointPtr> files;
    /// Where the teacher ran in the end; empty until it has.
    std::string teacherDevice;
};

} // namespace tensorgraft
