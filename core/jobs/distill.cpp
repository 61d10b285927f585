#include "core/jobs/distill.h"

#include "core/jobs/convert.h"
#include "core/jobs/loaded_trial.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

Training trainingFrom(const Options &options)
{
    Training training{.freeze = options.all("--freeze")};
    compute::Optimisation &how = training.optimisation;
    training.steps = options.wholeNumber("--steps", training.steps, 1);
    training.heldOut = options.amount("--held-out", training.heldOut);
    if (training.heldOut >= 1)
        throw Error("--held-out is a share of the samples, below 1");
    how.learningRate = options.amount("--lr", how.learningRate, Zero::Refused);
    how.weightDecay = options.amount("--weight-decay", how.weightDecay);
    how.seed = options.wholeNumber("--seed", how.seed, 0);
    how.objective.temperature = options.amount("--temperature", how.objective.temperature, Zero::Refused);
    const std::string loss = options.text("--loss", "mse");
    if (loss == "kl")
        how.objective.loss = compute::Objective::Loss::KullbackLeibler;
    else if (loss != "mse")
        throw Error(fmt::format("--loss is mse or kl, not '{}'", loss));
    else if (options.has("--temperature"))
        throw Error("--temperature needs --loss kl");
    return training;
}

/// A cancelled run must not pass for a finished one, nor replace it.
OutputRequest besideOutput(const std::string &output, std::int64_t step)
{
    const std::size_t end = output.ends_with('/') ? output.find_last_not_of('/') + 1 : output.rfind('.');
    for (int attempt = 1;; ++attempt) {
        const std::string path =
            fmt::format("{}.step-{}{}{}", output.substr(0, end), step,
                        attempt > 1 ? fmt::format("-{}", attempt) : "", output.substr(end));
        if (!FileStamp::of(path))
            return {path};
    }
}

Value reportOf(const Measurement &measurement)
{
    Value report = Value::Map{{"step", measurement.step}, {"loss", measurement.loss}};
    addFigures(report, measurement.agreement);
    return report;
}

} // namespace

DistillRequest distillRequestFrom(const Options &options, const Context &context)
{
    Training training = trainingFrom(options);
    if (!options.has("--teacher") && !options.has("--input"))
        throw Error("give a --teacher, or an --input that holds its labels as 'target'");
    return {trialRequestFrom(options, context), std::move(training), outputRequestFrom(options)};
}

Value DistillResult::json() const
{
    Value report = TrialResult::json();
    report.set("output", output);
    report.set("written", isWritten);
    constexpr std::string_view ends[] = {"finished", "cancelled", "diverged"};
    const bool ran = !distillation.curve.empty();
    report.set("end", ran ? Value(ends[static_cast<int>(distillation.end)]) : Value());
    report.set("before", ran ? reportOf(distillation.before) : Value());
    report.set("after", ran ? reportOf(distillation.best) : Value());
    report.set("held_out", Value::listOf(distillation.heldOutSamples));
    Value::List curve;
    for (const CurvePoint &point : distillation.curve) {
        curve.emplace_back(Value::Map{{"step", point.step},
                                      {"loss", valueOrNull(point.loss)},
                                      {"held_out_loss", valueOrNull(point.heldOutLoss)}});
    }
    report.set("curve", std::move(curve));
    return report;
}

DistillResult run(const DistillRequest &request, const Context &context)
{
    Log log(policyOf(request.trial), context);
    LoadedTrial loaded(request.trial, Participants::Who::Both, log, InputsFor::Training);
    DistillResult result{.output = request.output ? request.output->path : "", .inputs = loaded.inputFiles()};
    log.attempt([&] {
        // A student without weights is refused below, with the cause.
        if (const CheckpointPtr like = likeWeightsOf(*loaded.models().student);
            request.output && !like->tree()->children.empty())
            loaded.checkOutput(like, *request.output);
    });

    Distillation &trained = result.distillation;
    const bool hasRun = log.attempt([&] {
        trained = distill(loaded.models(), loaded.trial(), request.training, request.onStep, log.context());
    });
    log.add(trained.diagnostics);

    const bool isFinished = trained.end == Distillation::End::Finished;
    if (hasRun && request.output && (isFinished || trained.best.step > 0)) {
        const OutputRequest output =
            isFinished ? *request.output : besideOutput(result.output, trained.best.step);
        result.output = output.path;
        // The request to stop has been answered by ending the training.
        result.isWritten = loaded.save(trained.weights, output, {});
    }
    loaded.fill(result, hasRun);
    return result;
}

} // namespace tensorgraft::jobs
