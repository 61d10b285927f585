#include "core/run/verify.h"

namespace tensorgraft {

Agreement verify(Participants &models, const Trial &trial, const Tolerance &tolerance, const Context &context)
{
    const std::int64_t byTeacher = models.teacher ? trial.samples.count : 0;
    std::int64_t before = 0;
    Context counting = context;
    counting.onProgress = [&](std::int64_t done, std::int64_t total) {
        context.progress(before + done, byTeacher + total);
    };
    const KeyedTensors expected = models.teacherOutputs(trial, counting);
    before = byTeacher;
    const KeyedTensors found = models.student->outputsFor(trial.forStudent(), trial.batchSize, counting);

    return compareOutputs(expected, found, tolerance, context);
}

} // namespace tensorgraft
