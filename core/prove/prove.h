#pragma once

#include "core/match/match.h"
#include "core/prove/divergence.h"

namespace tensorgraft {

namespace proving {
struct Change;
struct Models;
} // namespace proving

struct ProofRequest {
    /// Their weights are the source and the target.
    const Program &teacher;
    const Program &student;
    /// For a student that cannot take the teacher's inputs: its twin that can, or null.
    const Program *twin = nullptr;
    MatchOptions matching;
    int gpu = -1;
    std::int64_t seed = 0;
    std::chrono::duration<double> timeLimit;
    /// Changes the matcher's answer before the search starts from it. May be empty.
    std::function<void(const proving::Models &, matching::Findings &)> amendStart;
    /// After each choice of the search, and on its thread. May be empty.
    std::function<void(const proving::Alignment &)> onStep;
};

/// Keys are those of plain weights.
struct ProofReport {
    /// Links that are not proved have a doubt.
    MatchResult found;
    /// Why the models disagree with these rules; empty when they agree.
    std::string failure;
    /// The target's weights that the graph reads: those that are proved, or on failure found, and the others.
    std::int64_t proved = 0;
    std::vector<std::string> unproved;
    /// Tensors that a graph never reads.
    std::vector<std::string> unreadInSource;
    std::vector<std::string> unreadInTarget;
    /// The source's weights that are left out, since they lead to no output that the student has.
    std::vector<std::string> onlyForOtherOutputs;

    std::vector<std::pair<std::string, std::string>> pairedOutputs;
    std::vector<std::string> outputsOnlyInTeacher;
    std::vector<std::string> outputsOnlyInStudent;
    std::int64_t inputs = 0;
    std::int64_t trials = 0;
    /// Relative: with the teacher's code where the code differs, and with the student's own.
    double error = 0;
    double errorOfOwnCode = 0;
    /// The differences of code, and last on failure where the search stopped.
    Divergences divergences;
    /// What was put in the place of the student's code where that differs.
    std::shared_ptr<const proving::Change> teachersCode;
};

/// Starts from the matcher's answer, repairs it by running both models, and proves the rules that it writes.
/// Progress counts layers. Throws Error when a model cannot run, GpuOutOfMemory, or Cancelled.
ProofReport prove(const ProofRequest &request, const Context &context);

} // namespace tensorgraft
