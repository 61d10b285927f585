#include "core/run/model.h"

#include "core/compute/compute.h"
#include "core/formats/format.h"
#include "core/plan/diagnostics.h"
#include "core/run/binding.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft {
namespace {

int gpuOf(const ModelSpec &spec)
{
    try {
        return compute::gpuFor(spec.device);
    } catch (const Error &error) {
        if (spec.deviceChosenAt.empty() || !spec.device.starts_with("cuda"))
            throw;
        throw FileError(spec.deviceChosenAt,
                        std::string(error.what()) + "; choosing the device cpu overrides it");
    }
}

DType floatingDTypeOf(const std::vector<compute::Slot> &slots, DType input)
{
    const auto found = std::ranges::find_if(slots, [](const compute::Slot &slot) {
        return slot.isParameter && isFloating(slot.dtype) && !isFloat8(slot.dtype);
    });
    return found == slots.end() ? input : found->dtype;
}

/// Whether two batches gave the same outputs, and each has a first axis that counts the samples.
bool canJoin(const KeyedTensors &first, const KeyedTensors &outputs, std::int64_t samples)
{
    return std::ranges::equal(first, outputs, [&](const KeyedTensor &a, const KeyedTensor &b) {
        const Shape &shape = b.tensor->shape();
        return a.name == b.name && a.tensor->dtype() == b.tensor->dtype() && !shape.empty() &&
               shape[0] == samples && a.tensor->rank() == shape.size() &&
               std::equal(shape.begin() + 1, shape.end(), a.tensor->shape().begin() + 1);
    });
}

} // namespace

ScriptModel::ScriptModel(const std::string &role, ModelSpec spec, const Context &context)
    : m_name("the " + role), m_spec(std::move(spec)), m_file(openCheckpoint(m_spec.script, context))
{
    if (m_file->contents().format != "torchscript") {
        throw FileError(
            m_spec.script,
            fmt::format("it is a {} checkpoint, which has no code to run; {} must be a TorchScript "
                        "file, or a .yaml file that names one",
                        m_file->contents().format, m_name));
    }
    m_gpu = gpuOf(m_spec);
    try {
        load(context);
    } catch (const compute::GpuOutOfMemory &) {
        restartOnCpu(context);
    }
}

void ScriptModel::load(const Context &context)
{
    context.throwIfStopped();
    try {
        m_script = compute::loadScript(m_spec.script, m_gpu);
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const Error &error) {
        throw FileError(m_spec.script, error.what());
    }
    if (!m_weights)
        m_weights = weightsFor(m_spec, m_script->slotList(), *m_file, m_name, context);
    if (hasFatal(diagnostics()))
        return;
    for (std::size_t i = 0; i < m_weights->tensors.size(); ++i) {
        context.throwIfStopped();
        if (const TensorPtr &tensor = m_weights->tensors[i])
            m_script->write(i, tensor->readAll(context).data());
    }
}

void ScriptModel::restartOnCpu(const Context &context)
{
    context.warn("device", fmt::format("the GPU is out of memory, so {} runs on the CPU instead", m_name));
    m_gpu = compute::onCpu;
    m_script.reset();
    load(context);
}

std::vector<CheckpointPtr> ScriptModel::files() const
{
    std::vector<CheckpointPtr> all = m_weights->files;
    all.push_back(m_file);
    return all;
}

std::string ScriptModel::device() const
{
    return compute::deviceName(m_gpu);
}

KeyedTensors ScriptModel::outputsFor(const Samples &samples, std::int64_t batchSize, const Context &context)
{
    try {
        return outputsOnDevice(samples, batchSize, context);
    } catch (const compute::GpuOutOfMemory &) {
        restartOnCpu(context);
        return outputsOnDevice(samples, batchSize, context);
    }
}

KeyedTensors ScriptModel::outputsOnDevice(const Samples &samples, std::int64_t batchSize,
                                          const Context &context)
{
    std::vector<KeyedTensors> batches;
    for (std::int64_t first = 0; first < samples.count; first += batchSize) {
        context.throwIfStopped();
        std::vector<std::int64_t> indices(std::min(batchSize, samples.count - first));
        std::iota(indices.begin(), indices.end(), first);
        batches.push_back(evaluate(samples.subset(indices), context));
        if (samples.count > batchSize && !canJoin(batches.front(), batches.back(), std::ssize(indices))) {
            throw FileError(
                m_spec.script,
                fmt::format("its outputs ({}) do not all have a first axis that counts the samples "
                            "and one shape after it, so batches cannot be joined; choose one "
                            "output, or a batch size of {}",
                            listNames(batches.back()), samples.count));
        }
        context.progress(first + std::ssize(indices), samples.count);
    }
    KeyedTensors outputs = batches.front();
    for (std::size_t i = 0; i < outputs.size() && batches.size() > 1; ++i) {
        Tensors parts;
        for (const KeyedTensors &batch : batches)
            parts.push_back(batch[i].tensor);
        outputs[i].tensor = concatenated(std::move(parts), 0);
    }
    return outputs;
}

KeyedTensors ScriptModel::evaluate(const Samples &batch, const Context &context)
{
    compute::Evaluation evaluation;
    call(batch, [&](const compute::Call &inputs) { evaluation = m_script->evaluate(inputs); }, context);
    if (evaluation.drewRandomNumbers)
        warnOnce(m_name + " draws random numbers in evaluation mode; was it traced before eval()?", context);
    KeyedTensors outputs;
    std::ranges::transform(evaluation.outputs, std::back_inserter(outputs), tensorOf);
    return m_spec.output.empty() ? outputs : chosenFrom(outputs, m_spec.output, m_name, "output");
}

double ScriptModel::train(const Samples &batch, const KeyedTensors &targets, const Context &context)
{
    compute::NamedArrays arrays;
    for (const KeyedTensor &target : inside(m_spec.output, targets))
        arrays.push_back(arrayOf(target, context));
    double loss = 0;
    call(batch, [&](const compute::Call &inputs) { loss = m_script->train(inputs, arrays); }, context);
    return loss;
}

void ScriptModel::call(const Samples &batch, const std::function<void(const compute::Call &)> &action,
                       const Context &context)
{
    const ArgumentBinding binding = bindInputs(batch, m_script->arguments(), m_name);
    if (!binding.unused.empty())
        warnOnce(
            fmt::format("{} has no argument for {} of {}", m_name, listNames(binding.unused), batch.origin),
            context);
    compute::Call inputs{.samples = batch.count};
    std::string described;
    for (const KeyedTensors &argument : binding.arguments) {
        compute::NamedArrays &arrays = inputs.arguments.emplace_back();
        for (auto [name, tensor] : argument) {
            if (isFloating(tensor->dtype()))
                tensor = cast(tensor, floatingDTypeOf(m_script->slotList(), tensor->dtype()));
            arrays.push_back(arrayOf({name, tensor}, context));
            described += (described.empty() ? "" : ", ") + describe(*tensor);
        }
    }
    try {
        action(inputs);
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const Error &error) {
        throw FileError(m_spec.script, fmt::format("{} fails on {}: {}", m_name, described, error.what()));
    }
}

KeyedTensors ScriptModel::stateDict() const
{
    KeyedTensors state;
    for (const compute::Slot &slot : m_script->slotList()) {
        const bool isTied = slot.owner < state.size();
        state.push_back(
            {slot.name, isTied ? state[slot.owner].tensor : tensorOf(m_script->read(slot.owner)).tensor});
    }
    return state;
}

void ScriptModel::warnOnce(const std::string &message, const Context &context)
{
    if (m_warnings.insert(message).second)
        context.warn("model", message);
}

} // namespace tensorgraft
