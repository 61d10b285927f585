#pragma once

#include "core/plan/plan.h"
#include "core/run/program/program.h"

namespace tensorgraft {

/// What to run. Making one runs nothing.
struct ModelSpec {
    /// A TorchScript file, or something that namesModel().
    std::string script;
    /// A checkpoint to load in place of the script's own weights, and its root; empty for none and detection.
    std::string weights;
    std::string root;
    /// In place of `weights`. Without a target, the script's tensors are the target.
    std::optional<PlanRequest> plan;
    /// For these two, see ModelRequest.
    Value::Map replacedFiles;
    CheckpointPtr replacedWeights;
    /// Patterns of the tensors that stay as they are in the script.
    std::vector<std::string> keep;
    std::string device = "auto";
    /// "model.yaml:4", when a file chose the device.
    std::string deviceChosenAt;
    /// The one output, or container of outputs, that counts; empty for all.
    std::string output;

    /// Set by openPrograms(), unless it is a TorchScript file.
    ProgramPtr program;
    /// When its inputs are made from those of another program, such as its teacher.
    ProgramPtr takesInputsOf;

    /// Each overrides the model file, unless it is given an empty text.
    void overrideWeights(const std::string &path);
    void overrideDevice(const std::string &name);
    /// As compute::gpuFor(). An error names the line that chose the device.
    int gpu() const;
};

/// Whether it ends in .yaml or .yml.
bool namesModelFile(const std::string &path);

/// Reads a model file; any other path is taken for the model itself.
/// Throws FileError, with the line.
ModelSpec readModelSpec(const std::string &path);

} // namespace tensorgraft
