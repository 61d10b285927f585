#include "core/run/runner.h"

#include "core/compute/compute.h"

#include <fmt/core.h>

#include <numeric>
#include <utility>

namespace tensorgraft {
namespace {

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

Runner::Runner(const std::string &role, ModelSpec spec)
    : m_spec(std::move(spec)), m_gpu(m_spec.gpu()), m_name("the " + role)
{
}

void Runner::restartOnCpu(const Context &context)
{
    context.warn("device", fmt::format("the GPU is out of memory, so {} runs on the CPU instead", m_name));
    m_gpu = compute::onCpu;
    load(context);
}

std::string Runner::device() const
{
    return compute::deviceName(m_gpu);
}

KeyedTensors Runner::outputsFor(const Samples &samples, std::int64_t batchSize, const Context &context)
{
    try {
        return outputsOnDevice(samples, batchSize, context);
    } catch (const compute::GpuOutOfMemory &) {
        restartOnCpu(context);
        return outputsOnDevice(samples, batchSize, context);
    }
}

KeyedTensors Runner::outputsOnDevice(const Samples &samples, std::int64_t batchSize, const Context &context)
{
    OutputStore store;
    std::vector<KeyedTensors> batches;
    for (OutputBatch batch; batch.end < samples.count;) {
        advanceOnDevice(batch, samples, batchSize, &store, context);
        batches.push_back(batch.outputs);
        context.progress(batch.end, samples.count);
    }
    return joinedBatches(batches);
}

void Runner::advance(OutputBatch &batch, const Samples &samples, std::int64_t batchSize,
                     const Context &context)
{
    try {
        advanceOnDevice(batch, samples, batchSize, nullptr, context);
    } catch (const compute::GpuOutOfMemory &) {
        restartOnCpu(context);
        advanceOnDevice(batch, samples, batchSize, nullptr, context);
    }
}

void Runner::advanceOnDevice(OutputBatch &batch, const Samples &samples, std::int64_t batchSize,
                             OutputStore *store, const Context &context)
{
    context.throwIfStopped();
    batchSize = samples.isOneCall ? samples.count : batchSizeNear(batchSize);
    // Their memory is free before the next are made.
    batch.outputs = shapesOf(std::move(batch.outputs));
    std::vector<std::int64_t> indices(std::min(batchSize, samples.count - batch.end));
    std::iota(indices.begin(), indices.end(), batch.end);
    compute::Evaluation evaluation = evaluate(samples.isOneCall ? samples : samples.subset(indices), context);
    if (evaluation.drewRandomNumbers)
        warnOnce(m_name + " draws random numbers in evaluation mode; was it traced before eval()?", context);
    KeyedTensors outputs;
    for (compute::NamedArray &output : evaluation.outputs)
        outputs.push_back(store ? store->keep(std::move(output)) : heldInMemory(std::move(output)));
    if (!m_spec.output.empty())
        outputs = chosenFrom(outputs, m_spec.output, m_name, "output");
    if (samples.count > batchSize &&
        !canJoin(batch.end == 0 ? outputs : batch.outputs, outputs, std::ssize(indices))) {
        throw FileError(m_spec.script,
                        fmt::format("its outputs ({}) do not all have a first axis that counts the samples "
                                    "and one shape after it, so batches cannot be joined; choose one "
                                    "output, or a batch size of {}",
                                    listNames(outputs), samples.count));
    }
    batch = {batch.end, batch.end + std::ssize(indices), std::move(outputs)};
}

ArgumentBinding Runner::bind(const Samples &batch, const std::string &model, const Context &context)
{
    ArgumentBinding binding = bindInputs(batch, arguments(), model);
    if (!binding.unused.empty() && model == m_name)
        warnOnce(
            fmt::format("{} has no argument for {} of {}", model, listNames(binding.unused), batch.origin),
            context);
    return binding;
}

void Runner::blamingInputs(const KeyedTensors &inputs, const std::function<void()> &action) const
{
    try {
        action();
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        std::string described;
        for (const KeyedTensor &input : inputs)
            described += (described.empty() ? "" : ", ") + describe(*input.tensor);
        throw FileError(m_spec.script, fmt::format("{} fails on {}: {}", m_name, described, error.what()));
    }
}

void Runner::warnOnce(const std::string &message, const Context &context)
{
    if (m_warnings.insert(message).second)
        context.warn("model", message);
}

} // namespace tensorgraft
