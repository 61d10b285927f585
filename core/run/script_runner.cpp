#include "core/run/script_runner.h"

#include "core/compute/compute.h"
#include "core/formats/format.h"
#include "core/plan/diagnostics.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

DType floatingDTypeOf(const std::vector<compute::Slot> &slots, DType input)
{
    const auto found = std::ranges::find_if(slots, [](const compute::Slot &slot) {
        return slot.isParameter && isFloating(slot.dtype) && !isFloat8(slot.dtype);
    });
    return found == slots.end() ? input : found->dtype;
}

} // namespace

ScriptRunner::ScriptRunner(const std::string &role, ModelSpec spec, const Context &context)
    : Runner(role, std::move(spec)), m_file(openCheckpoint(m_spec.script, context))
{
    if (m_file->contents().format != "torchscript") {
        throw FileError(
            m_spec.script,
            fmt::format(
                "it is a {} checkpoint, which has no code to run; give it as --{}-weights, and as {} a "
                "model's folder, timm:NAME, torchvision:NAME, FILE.py:NAME, or a .pt2 or TorchScript file",
                m_file->contents().format, role, name()));
    }
    try {
        load(context);
    } catch (const compute::GpuOutOfMemory &) {
        restartOnCpu(context);
    }
}

void ScriptRunner::load(const Context &context)
{
    context.throwIfStopped();
    m_script.reset();
    try {
        m_script = compute::loadScript(m_spec.script, m_gpu);
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const Error &error) {
        throw FileError(m_spec.script, error.what());
    }
    if (files().empty()) {
        m_weights =
            weightsFor(m_spec, {slotList(), Rooted(m_file, {std::string(wholeFile)})}, name(), context);
    }
    if (hasFatal(diagnostics()))
        return;
    for (std::size_t i = 0; i < m_weights.tensors.size(); ++i) {
        context.throwIfStopped();
        if (const TensorPtr &tensor = m_weights.tensors[i])
            m_script->write(i, tensor->readAll(context).data());
    }
}

compute::Evaluation ScriptRunner::evaluate(const Samples &batch, const Context &context)
{
    compute::Evaluation evaluation;
    call(batch, [&](const compute::Call &inputs) { evaluation = m_script->evaluate(inputs); }, context);
    return evaluation;
}

void ScriptRunner::startTraining(const compute::Optimisation &how, const std::vector<bool> &frozen,
                                 const Context & /*context*/)
{
    m_script->startTraining(how, frozen);
}

double ScriptRunner::train(const Samples &batch, const KeyedTensors &targets, const Context &context)
{
    compute::NamedArrays arrays;
    for (const KeyedTensor &target : inside(m_spec.output, targets))
        arrays.push_back(arrayOf(target, context));
    double loss = 0;
    call(batch, [&](const compute::Call &inputs) { loss = m_script->train(inputs, arrays); }, context);
    return loss;
}

void ScriptRunner::call(const Samples &batch, const std::function<void(const compute::Call &)> &action,
                        const Context &context)
{
    compute::Call inputs{.samples = batch.count};
    KeyedTensors given;
    const ArgumentBinding binding = bind(batch, name(), context);
    for (const KeyedTensors &argument : binding.arguments) {
        compute::NamedArrays &arrays = inputs.arguments.emplace_back();
        for (KeyedTensor input : argument) {
            if (isFloating(input.tensor->dtype()))
                input.tensor = cast(input.tensor, floatingDTypeOf(slotList(), input.tensor->dtype()));
            arrays.push_back(arrayOf(input, context));
            given.push_back(std::move(input));
        }
    }
    blamingInputs(given, [&] { action(inputs); });
}

KeyedTensors ScriptRunner::stateDict() const
{
    KeyedTensors state;
    for (const compute::Slot &slot : slotList()) {
        const bool isTied = slot.owner < state.size();
        state.push_back(
            {slot.name, isTied ? state[slot.owner].tensor : tensorOf(m_script->read(slot.owner)).tensor});
    }
    return state;
}

} // namespace tensorgraft
