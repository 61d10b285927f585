#pragma once

#include "core/run/program/ports.h"
#include "core/run/program/schedule.h"
#include "core/run/runner.h"

namespace tensorgraft {

/// A Program as it is run, for whoever looks inside.
struct LoadedProgram {
    ProgramPtr program;
    /// By key, for each stored value that the graph reads: lazy, and in the graph's dtype.
    std::map<std::string, TensorPtr, std::less<>> weights;
    /// What made them, or null.
    std::shared_ptr<const Plan> plan;
    /// The first batch: one for each of the graph's inputs.
    KeyedTensors inputs;
};

/// A model's graph. Until it trains, a weight is read when a node needs it, and freed after.
class GraphRunner final : public Runner {
public:
    /// `spec` has a program, which is not recorded.
    GraphRunner(const std::string &role, ModelSpec spec, const Context &context);

    const std::vector<compute::Slot> &slotList() const override { return m_slots; }
    std::vector<compute::Argument> arguments() const override { return argumentsOf(facing()); }
    void startTraining(const compute::Optimisation &how, const std::vector<bool> &frozen,
                       const Context &context) override;
    double train(const Samples &batch, const KeyedTensors &targets, const Context &context) override;
    std::vector<std::string> unreached() const override;
    KeyedTensors stateDict() const override;

    LoadedProgram loadedFor(const Samples &samples, std::int64_t batchSize, const Context &context);

private:
    void load(const Context &context) override;
    std::int64_t batchSizeNear(std::int64_t wanted) const override;
    compute::Evaluation evaluate(const Samples &batch, const Context &context) override;

    /// The graph whose inputs the samples are for.
    const compute::Graph &facing() const
    {
        return m_spec.takesInputsOf ? m_spec.takesInputsOf->graph : m_graph;
    }
    void loadWeights(const Context &context);
    /// A batch that is too small for the graph is filled up with its own samples.
    Samples filledUp(const Samples &batch) const;
    KeyedTensors inputsFor(const Samples &batch, const Context &context);
    std::vector<compute::DatumPtr> run(const KeyedTensors &inputs, const Context &context);

    /// With only the outputs that count.
    compute::Graph m_graph;
    Schedule m_schedule;
    std::vector<compute::Slot> m_slots;
    /// For each slot, as it was loaded.
    Tensors m_state;
    /// For each stored value that is read.
    std::map<compute::ValueId, TensorPtr> m_stored;

    std::unique_ptr<compute::Interpreter> m_interpreter;
    /// While it trains: the interpreter, and what that holds, by slot and by value.
    compute::Learner *m_learner = nullptr;
    std::map<std::size_t, compute::DatumPtr> m_parameters;
    std::map<compute::ValueId, compute::DatumPtr> m_held;
};

} // namespace tensorgraft
