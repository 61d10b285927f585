#pragma once

#include "core/compute/module.h"
#include "core/run/samples.h"
#include "core/run/weights.h"

#include <set>

namespace tensorgraft {

/// A TorchScript model with its weights, on a device. For one thread at a time.
class ScriptModel {
public:
    /// Runs code from the file. `role` is "teacher" or "student". Weights that do not fit are problems in
    /// diagnostics(), and such a model must not be run.
    ScriptModel(const std::string &role, ModelSpec spec, const Context &context);

    /// "the teacher".
    const std::string &name() const { return m_name; }
    const Diagnostics &diagnostics() const { return m_weights->diagnostics; }
    /// Those of its weights, and then the script.
    std::vector<CheckpointPtr> files() const;
    /// `cpu` or `cuda:N`.
    std::string device() const;
    compute::Script &script() const { return *m_script; }

    /// The chosen outputs, in memory, for samples that go through `batchSize` at a time. Floating inputs
    /// take the dtype of the model's parameters. Progress counts samples.
    KeyedTensors outputsFor(const Samples &samples, std::int64_t batchSize, const Context &context);

    /// For training, which a restart would undo: these two throw GpuOutOfMemory.
    KeyedTensors outputsOnDevice(const Samples &samples, std::int64_t batchSize, const Context &context);
    double train(const Samples &batch, const KeyedTensors &targets, const Context &context);
    /// Warns that the GPU is full, and loads the model afresh.
    void restartOnCpu(const Context &context);

    /// Its parameters and buffers as they are now, in memory.
    KeyedTensors stateDict() const;

private:
    void load(const Context &context);
    KeyedTensors evaluate(const Samples &batch, const Context &context);
    void call(const Samples &batch, const std::function<void(const compute::Call &)> &action,
              const Context &context);
    void warnOnce(const std::string &message, const Context &context);

    std::string m_name;
    ModelSpec m_spec;
    CheckpointPtr m_file;
    int m_gpu = compute::onCpu;
    std::unique_ptr<compute::Script> m_script;
    std::optional<Weights> m_weights;
    std::set<std::string> m_warnings;
};

} // namespace tensorgraft
