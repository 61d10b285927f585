#include "core/run/verify.h"

namespace tensorgraft {

Verification verify(const Trial &trial, const Tolerance &tolerance, const Context &context)
{
    Participants models(trial, Participants::Who::Both, context);
    if (hasProblems(models.report.diagnostics))
        return {models.report};

    const std::int64_t byTeacher = trial.teacher ? trial.samples.count : 0;
    std::int64_t before = 0;
    Context counting = context;
    counting.onProgress = [&](std::int64_t done, std::int64_t total) {
        context.progress(before + done, byTeacher + total);
    };
    const KeyedTensors expected = models.teacherOutputs(trial, counting);
    before = byTeacher;
    const KeyedTensors found = models.student->outputsFor(trial.forStudent(), trial.batchSize, counting);

    Verification result{models.report, compareOutputs(expected, found, tolerance, context)};
    result.report.studentDevice = models.student->device();
    std::ranges::copy(result.agreement.diagnostics, std::back_inserter(result.report.diagnostics));
    return result;
}

} // namespace tensorgraft
