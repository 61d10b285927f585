#pragma once

#include "core/compute/module.h"
#include "core/run/binding.h"
#include "core/run/output_store.h"
#include "core/run/weights.h"

#include <set>

namespace tensorgraft {

/// A model's outputs for the samples [first, end).
struct OutputBatch {
    std::int64_t first = 0;
    std::int64_t end = 0;
    KeyedTensors outputs;
};

/// A model with its weights, on a device: a TorchScript file or a graph. For one thread at a time.
class Runner {
public:
    virtual ~Runner() = default;

    /// "the teacher".
    const std::string &name() const { return m_name; }
    /// Weights that do not fit are problems here, and such a model must not be run.
    const Diagnostics &diagnostics() const { return m_weights.diagnostics; }
    /// Those of its weights, and then the model's own.
    const std::vector<CheckpointPtr> &files() const { return m_weights.files; }
    /// What made its weights, or null.
    const Plan *plan() const { return m_weights.plan.get(); }
    /// `cpu` or `cuda:N`.
    std::string device() const;

    /// Its parameters and buffers.
    virtual const std::vector<compute::Slot> &slotList() const = 0;
    virtual std::vector<compute::Argument> arguments() const = 0;

    /// The chosen outputs, for samples that go through `batchSize` at a time, or as near that as the model
    /// allows. Floating inputs take the model's dtype. Progress counts samples.
    KeyedTensors outputsFor(const Samples &samples, std::int64_t batchSize, const Context &context);
    /// Replaces `batch` with the next one of those. Unless it is the only one, each output's first axis
    /// counts its samples.
    void advance(OutputBatch &batch, const Samples &samples, std::int64_t batchSize, const Context &context);

    /// For training, which a restart would undo: these three throw GpuOutOfMemory.
    KeyedTensors outputsOnDevice(const Samples &samples, std::int64_t batchSize, const Context &context);
    /// `frozen` has an entry for each slot.
    virtual void startTraining(const compute::Optimisation &how, const std::vector<bool> &frozen,
                               const Context &context) = 0;
    /// One step towards `targets`, which are named as the chosen outputs are. Returns the loss before it.
    virtual double train(const Samples &batch, const KeyedTensors &targets, const Context &context) = 0;
    /// Warns that the GPU is full, and loads the model afresh.
    void restartOnCpu(const Context &context);

    /// The parameters that should train, and that no gradient has reached.
    virtual std::vector<std::string> unreached() const = 0;
    /// Its slots as they are now.
    virtual KeyedTensors stateDict() const = 0;

protected:
    /// `role` is "teacher" or "student".
    Runner(const std::string &role, ModelSpec spec);

    /// Puts it on the device.
    virtual void load(const Context &context) = 0;
    virtual std::int64_t batchSizeNear(std::int64_t wanted) const { return wanted; }
    /// All outputs, or at least the chosen ones.
    virtual compute::Evaluation evaluate(const Samples &batch, const Context &context) = 0;

    /// Warns of inputs that no argument takes.
    ArgumentBinding bind(const Samples &batch, const std::string &model, const Context &context);
    /// Runs `action`, and names the model and its inputs when that fails.
    void blamingInputs(const KeyedTensors &inputs, const std::function<void()> &action) const;

    ModelSpec m_spec;
    int m_gpu = compute::onCpu;
    Weights m_weights;

private:
    void advanceOnDevice(OutputBatch &batch, const Samples &samples, std::int64_t batchSize,
                         OutputStore *store, const Context &context);
    void warnOnce(const std::string &message, const Context &context);

    std::string m_name;
    std::set<std::string> m_warnings;
};

} // namespace tensorgraft
