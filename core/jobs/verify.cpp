#include "core/jobs/verify.h"

#include "core/jobs/diagnosis.h"
#include "core/jobs/loaded_trial.h"
#include "core/run/verify.h"

namespace tensorgraft::jobs {
namespace {

Value sideOf(const KeyedTensor &output)
{
    if (!output.tensor)
        return {};
    return Value::Map{{"name", output.name},
                      {"dtype", dtypeName(output.tensor->dtype())},
                      {"shape", Value::listOf(output.tensor->shape())}};
}

Value::List outputsOf(const Agreement &agreement)
{
    Value::List outputs;
    for (const OutputPair &pair : agreement.outputs) {
        Value entry = Value::Map{{"name", pair.name()}, {"status", statusName(pair.status)}};
        addFigures(entry, {{pair}});
        entry.set("teacher", sideOf(pair.teacher));
        entry.set("student", sideOf(pair.student));
        outputs.push_back(std::move(entry));
    }
    return outputs;
}

} // namespace

VerifyRequest verifyRequestFrom(const Options &options, const Context &context)
{
    const Tolerance tolerance{options.amount("--atol", defaultOutputTolerance.atol),
                              options.amount("--rtol", defaultOutputTolerance.rtol)};
    if (!options.has("--teacher") && !options.has("--expect"))
        throw Error("give a --teacher to compare with, or its stored outputs with --expect");
    return {trialRequestFrom(options, context), tolerance,
            options.amount("--time-limit", VerifyRequest::defaultTimeLimit, Zero::Refused)};
}

Value VerifyResult::json() const
{
    Value report = TrialResult::json();
    report.set("agree", ok());
    addFigures(report, agreement);
    report.set("atol", tolerance.atol);
    report.set("rtol", tolerance.rtol);
    report.set("outputs", outputsOf(agreement));
    Value::List all;
    for (const Divergence &divergence : divergences)
        all.push_back(divergence.json());
    report.set("divergence", all.empty() ? Value() : all.front());
    report.set("divergences", std::move(all));
    return report;
}

VerifyResult run(const VerifyRequest &request, const Context &context)
{
    Policy policy = policyOf(request.trial);
    policy.trustComparison();
    Log log(policy, context);
    LoadedTrial loaded(request.trial, Participants::Who::Both, log);

    VerifyResult result{{}, request.tolerance};
    const bool hasRun = log.attempt([&] {
        result.agreement =
            verify(loaded.models(), loaded.trial(), request.tolerance,
                   request.keepsOutputs ? KeptOutputs::Values : KeptOutputs::Shapes, log.context());
    });
    log.add(result.agreement.diagnostics);
    if (hasRun && !result.agreement.holds() && request.timeLimit)
        result.divergences = diagnose(loaded.models(), loaded.trial(), *request.timeLimit,
                                      {context.stop, context.device, {}, context.onProgress});
    loaded.fill(result, hasRun);
    return result;
}

} // namespace tensorgraft::jobs
