#include "core/run/verify.h"

#include "core/run/output_comparison.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/views.h"

namespace tensorgraft {
namespace {

bool holdsAll(const OutputBatch &batch, std::int64_t samples)
{
    return batch.first == 0 && batch.end == samples;
}

/// What a model's outputs for all samples are like, going by its first batch.
KeyedTensors wholeOf(const OutputBatch &batch, std::int64_t samples)
{
    return shapesOf(batch.outputs, holdsAll(batch, samples) ? std::nullopt : std::optional(samples));
}

/// Those of the samples [first, end), which are in the batch. Null for an output that has no such rows.
KeyedTensors rowsIn(const OutputBatch &batch, std::int64_t first, std::int64_t end)
{
    KeyedTensors rows = batch.outputs;
    if (first == batch.first && end == batch.end)
        return rows;
    for (auto &[name, tensor] : rows) {
        const bool hasRows =
            holdsNumbers(*tensor) && tensor->rank() > 0 && tensor->shape()[0] == batch.end - batch.first;
        tensor = hasRows ? sliced(tensor, 0, first - batch.first, end - first) : nullptr;
    }
    return rows;
}

} // namespace

Agreement verify(Participants &models, const Trial &trial, const Tolerance &tolerance, KeptOutputs kept,
                 const Context &context)
{
    const std::int64_t samples = trial.samples.count;
    const std::int64_t byTeacher = models.teacher ? samples : 0;
    if (kept == KeptOutputs::Values) {
        std::int64_t before = 0;
        Context counting = context;
        counting.onProgress = [&](std::int64_t done, std::int64_t /*total*/) {
            context.progress(before + done, byTeacher + samples);
        };
        const KeyedTensors expected = models.teacherOutputs(trial, counting);
        before = byTeacher;
        return compareOutputs(expected,
                              models.student->outputsFor(trial.forStudent(), trial.batchSize, counting),
                              tolerance, context);
    }

    // The two may take batches of different sizes, so each runs when its last one is used up.
    OutputBatch expected{0, samples - byTeacher, models.stored};
    OutputBatch found;
    const auto tellProgress = [&] {
        context.progress(std::min(expected.end, byTeacher) + found.end, byTeacher + samples);
    };
    std::optional<OutputComparison> comparison;
    for (std::int64_t done = 0;;) {
        if (expected.end == done) {
            models.teacher->advance(expected, trial.samples, trial.batchSize, context);
            if (expected.end == samples)
                models.unloadTeacher();
            tellProgress();
        }
        if (found.end == done) {
            models.student->advance(found, trial.forStudent(), trial.batchSize, context);
            tellProgress();
        }
        if (!comparison)
            comparison.emplace(wholeOf(expected, samples), wholeOf(found, samples), tolerance);
        const std::int64_t end = std::min(expected.end, found.end);
        comparison->add(rowsIn(expected, done, end), rowsIn(found, done, end), context);
        done = end;
        if (done == samples)
            return comparison->result();
    }
}

} // namespace tensorgraft
