#include "core/run/distill.h"

#include "core/base/text.h"
#include "core/run/key_patterns.h"
#include "core/run/loss.h"
#include "core/run/output_comparison.h"
#include "core/stats/statistics.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

namespace tensorgraft {
namespace {

using Indices = std::vector<std::int64_t>;
using Severity = Diagnostic::Severity;

/// Twenty times in a run, and early in a long one, which is often stopped, at each power of two.
bool isMeasured(std::int64_t step, std::int64_t steps)
{
    const std::int64_t interval = std::max<std::int64_t>(steps / 20, 1);
    const bool isEarly =
        step >= 32 && step < interval && std::has_single_bit(static_cast<std::uint64_t>(step));
    return isEarly || step % interval == 0 || step == steps;
}

/// Not std::shuffle, whose order differs between standard libraries.
void shuffle(Indices &indices, std::mt19937_64 &random)
{
    for (std::size_t i = indices.size(); i > 1; --i)
        std::swap(indices[i - 1], indices[random() % i]);
}

KeyedTensors subsetOf(KeyedTensors tensors, std::span<const std::int64_t> indices)
{
    for (KeyedTensor &one : tensors)
        one.tensor = rowsOf(one.tensor, indices);
    return tensors;
}

void checkLabels(const KeyedTensors &labels, std::int64_t samples, const Context &context)
{
    for (const auto &[name, tensor] : inside(targetKey, labels)) {
        if (tensor->rank() == 0 || tensor->shape()[0] != samples || !isFloating(tensor->dtype())) {
            throw Error(
                fmt::format("the label '{}' is {}, and training needs floating numbers for each of {}", name,
                            describe(*tensor), counted(samples, "sample")));
        }
        if (statisticsOf(*tensor, context).finite < tensor->count())
            throw Error(fmt::format("the label '{}' holds NaN or infinities", name));
    }
}

/// Enough to check the output with, and no weight is copied.
KeyedTensors zerosLikeStateOf(const Runner &model)
{
    constexpr std::array<double, 2> zero{};
    KeyedTensors state;
    for (const compute::Slot &slot : model.slotList())
        state.push_back({slot.name, broadcast(tensorInMemory(slot.dtype, {}, zero.data()), slot.shape)});
    return state;
}

class Trainer {
public:
    Trainer(const Trial &trial, const Training &training, Runner &student, Distillation &result)
        : m_trial(trial), m_training(training), m_student(student), m_result(result),
          m_frozen(slotsMatching(student.slotList(), training.freeze, "the pattern to freeze"))
    {
        const std::vector<compute::Slot> &slots = student.slotList();
        if (std::ranges::none_of(
                slots, [&](const auto &slot) { return slot.isParameter && !m_frozen[slot.owner]; })) {
            throw FileError(trial.student.script,
                            training.freeze.empty() ? "it has no parameters to train; a frozen model has none"
                                                    : "all its parameters are frozen");
        }
        split();
    }

    void run(const KeyedTensors &labels, const std::function<void(const CurvePoint &)> &onStep,
             const std::stop_token &stop, const Context &context)
    {
        m_result.curve.clear();
        const auto note = [&](const CurvePoint &point) {
            m_result.curve.push_back(point);
            if (onStep)
                onStep(point);
        };
        m_result.before = measure(0, labels, {stop, context.device, context.onDiagnostic});
        if (!m_result.before.agreement.maxAbs())
            throw Error("training cannot start: on the held-out samples, " +
                        m_result.before.agreement.figures());
        keep(m_result.before);
        note({0, {}, m_result.before.loss});

        KeyedTensors targets;
        for (const OutputPair &pair : m_result.before.agreement.outputs) {
            if (pair.isPaired())
                targets.push_back({pair.student.name,
                                   std::ranges::find(labels, pair.teacher.name, &KeyedTensor::name)->tensor});
        }
        m_student.startTraining(m_training.optimisation, m_frozen, context);
        std::mt19937_64 random(m_training.optimisation.seed + 1);
        Indices order = m_trainedOn;
        const std::size_t size = std::min<std::size_t>(m_trial.batchSize, order.size());
        for (std::int64_t step = 1; step <= m_training.steps; ++step) {
            // Every batch is full: what is left over at the end of a pass waits for another.
            const std::size_t batchInPass = (step - 1) % (order.size() / size);
            if (batchInPass == 0)
                shuffle(order, random);
            const auto batch = std::span(order).subspan(batchInPass * size, size);
            CurvePoint point{
                step, m_student.train(m_trial.forStudent().subset(batch), subsetOf(targets, batch), context)};
            const bool isCancelled = stop.stop_requested();
            if (std::isfinite(*point.loss) && (isMeasured(step, m_training.steps) || isCancelled)) {
                const Measurement now = measure(step, labels, context);
                point.heldOutLoss = now.loss;
                if (now.loss < m_result.best.loss)
                    keep(now);
            }
            note(point);
            if (!std::isfinite(*point.loss + point.heldOutLoss.value_or(0)) || isCancelled) {
                m_result.end = isCancelled ? Distillation::End::Cancelled : Distillation::End::Diverged;
                return;
            }
        }
    }

private:
    void split()
    {
        const std::int64_t count = m_trial.samples.count;
        if (m_training.heldOut > 0 && count < 2)
            throw FileError(m_trial.samples.origin,
                            "it has one sample, so none can be held out; give more, or hold out 0");
        Indices all(count);
        std::iota(all.begin(), all.end(), 0);
        m_trainedOn = m_measuredOn = all;
        if (m_training.heldOut > 0) {
            std::mt19937_64 random(m_training.optimisation.seed);
            shuffle(all, random);
            const auto held =
                std::clamp<std::int64_t>(std::llround(m_training.heldOut * count), 1, count - 1);
            m_trainedOn.assign(all.begin() + held, all.end());
            m_measuredOn.assign(all.begin(), all.begin() + held);
            std::ranges::sort(m_measuredOn);
            m_result.heldOutSamples = m_measuredOn;
        }
        m_result.trainingSamples = std::ssize(m_trainedOn);
    }

    Measurement measure(std::int64_t step, const KeyedTensors &labels, const Context &context)
    {
        const KeyedTensors outputs =
            m_student.outputsOnDevice(m_trial.forStudent().subset(m_measuredOn), m_trial.batchSize, context);
        Agreement agreement =
            compareOutputs(subsetOf(labels, m_measuredOn), outputs, defaultOutputTolerance, context);
        return {step, lossOf(agreement, m_training.optimisation.objective), std::move(agreement)};
    }

    void keep(const Measurement &measurement)
    {
        m_result.best = measurement;
        m_result.weights.reset();
        m_result.weights = std::make_shared<Checkpoint>(contentsOf(m_student.stateDict()));
    }

    const Trial &m_trial;
    const Training &m_training;
    Runner &m_student;
    Distillation &m_result;
    std::vector<bool> m_frozen;
    Indices m_trainedOn;
    Indices m_measuredOn;
};

void addRemarks(Distillation &result, const std::vector<std::string> &unreached)
{
    Diagnostics &diagnostics = result.diagnostics;
    std::ranges::copy_if(result.before.agreement.diagnostics, std::back_inserter(diagnostics),
                         [](const Diagnostic &one) { return one.severity == Severity::Note; });
    const auto warn = [&](std::string message) {
        diagnostics.push_back({Severity::Warning, "training", std::move(message)});
    };
    if (result.end == Distillation::End::Diverged)
        warn(fmt::format("the loss is not finite at step {}; try a lower learning rate",
                         result.curve.back().step));
    if (result.best.step == 0)
        warn("no step lowered the loss, so the best weights are those that the student had");
    if (!unreached.empty())
        warn(fmt::format("no gradient reaches {}: {}", counted(std::ssize(unreached), "parameter"),
                         listSome(unreached)));
    if (result.heldOutSamples.empty())
        warn("nothing is held out, so the figures are those of the samples that were trained on");
}

} // namespace

CheckpointPtr likeWeightsOf(const Runner &student)
{
    return std::make_shared<Checkpoint>(contentsOf(zerosLikeStateOf(student)));
}

Distillation distill(Participants &models, const Trial &trial, const Training &training,
                     const std::function<void(const CurvePoint &)> &onStep, const Context &context)
{
    Distillation result;
    Runner &student = *models.student;
    Trainer trainer(trial, training, student, result);
    const KeyedTensors labels = models.teacherOutputs(trial, context);
    checkLabels(labels, trial.samples.count, {context.stop});

    // After a request to stop, the step is finished and measured, so that none of the work is lost.
    const Context unstopped{.device = context.device, .onDiagnostic = context.onDiagnostic};
    try {
        trainer.run(labels, onStep, context.stop, unstopped);
    } catch (const compute::GpuOutOfMemory &) {
        student.restartOnCpu(context);
        trainer.run(labels, onStep, context.stop, unstopped);
    }
    addRemarks(result, student.unreached());
    return result;
}

} // namespace tensorgraft
