#pragma once

#include "core/run/runner.h"

namespace tensorgraft {

/// A TorchScript model, held whole on its device.
class ScriptRunner final : public Runner {
public:
    /// Runs code from the file.
    ScriptRunner(const std::string &role, ModelSpec spec, const Context &context);

    const std::vector<compute::Slot> &slotList() const override { return m_script->slotList(); }
    std::vector<compute::Argument> arguments() const override { return m_script->arguments(); }
    void startTraining(const compute::Optimisation &how, const std::vector<bool> &frozen,
                       const Context &context) override;
    double train(const Samples &batch, const KeyedTensors &targets, const Context &context) override;
    std::vector<std::string> unreached() const override { return m_script->unreached(); }
    KeyedTensors stateDict() const override;

private:
    void load(const Context &context) override;
    compute::Evaluation evaluate(const Samples &batch, const Context &context) override;
    void call(const Samples &batch, const std::function<void(const compute::Call &)> &action,
              const Context &context);

    CheckpointPtr m_file;
    std::unique_ptr<compute::Script> m_script;
};

} // namespace tensorgraft
