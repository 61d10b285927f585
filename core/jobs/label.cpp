#include "core/jobs/label.h"

#include "core/jobs/convert.h"
#include "core/jobs/loaded_trial.h"
#include "core/run/label.h"
#include "core/tensor/cast.h"

namespace tensorgraft::jobs {

LabelRequest labelRequestFrom(const Options &options, const Context &context)
{
    options.checkNeeds("--teacher-output", "--teacher");
    return {trialRequestFrom(options, context), outputRequestFrom(options)};
}

Value LabelResult::json() const
{
    Value report = TrialResult::json();
    report.set("output", output);
    report.set("written", batch != nullptr);
    Value::List tensors;
    for (const auto &[key, tensor] : batch ? tensorsIn(*batch) : KeyedTensors()) {
        tensors.emplace_back(Value::Map{
            {"key", key}, {"dtype", dtypeName(tensor->dtype())}, {"shape", Value::listOf(tensor->shape())}});
    }
    report.set("tensors", std::move(tensors));
    return report;
}

LabelResult run(const LabelRequest &request, const Context &context)
{
    Log log(policyOf(request.trial), context);
    LoadedTrial loaded(request.trial, Participants::Who::TeacherAlone, log);
    // What it will hold is known only once the teacher has run.
    const KeyedTensors anyTensor = {{std::string(inputKey), constantTensor(DType::Float32, {1}, 0)}};
    loaded.checkOutput(std::make_shared<Checkpoint>(contentsOf(anyTensor)), request.output);

    LabelResult result{{}, request.output.path};
    log.attempt([&] {
        const CheckpointPtr batch = label(loaded.models(), loaded.trial(), log.context());
        result.batch = loaded.save(batch, request.output, context.stop) ? batch : nullptr;
    });
    loaded.fill(result, false);
    return result;
}

} // namespace tensorgraft::jobs
