#include "app/cli/run_options.h"
#include "core/base/text.h"
#include "core/io/file.h"
#include "core/run/distill.h"
#include "core/run/saving.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

using End = Distillation::End;

Training trainingFrom(const Arguments &arguments)
{
    Training training{.freeze = arguments.all("--freeze")};
    compute::Optimisation &how = training.optimisation;
    training.steps = wholeNumber(arguments, "--steps", training.steps, 1);
    training.heldOut = arguments.amount("--held-out", training.heldOut);
    if (training.heldOut >= 1)
        throw Error("--held-out is a share of the samples, below 1");
    how.learningRate = arguments.amount("--lr", how.learningRate, Zero::Refused);
    how.weightDecay = arguments.amount("--weight-decay", how.weightDecay);
    how.seed = wholeNumber(arguments, "--seed", how.seed, 0);
    how.objective.temperature = arguments.amount("--temperature", how.objective.temperature, Zero::Refused);
    const std::string loss = arguments.text("--loss", "mse");
    if (loss == "kl")
        how.objective.loss = compute::Objective::Loss::KullbackLeibler;
    else if (loss != "mse")
        throw Error(fmt::format("--loss is mse or kl, not '{}'", loss));
    else if (arguments.has("--temperature"))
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

void addResult(Value &report, const Distillation &result)
{
    constexpr std::string_view ends[] = {"finished", "cancelled", "diverged"};
    const bool ran = !result.curve.empty();
    report.set("end", ran ? Value(ends[static_cast<int>(result.end)]) : Value());
    report.set("before", ran ? reportOf(result.before) : Value());
    report.set("after", ran ? reportOf(result.best) : Value());
    report.set("held_out", Value::listOf(result.heldOutSamples));
    Value::List curve;
    for (const CurvePoint &point : result.curve) {
        curve.emplace_back(Value::Map{{"step", point.step},
                                      {"loss", valueOrNull(point.loss)},
                                      {"held_out_loss", valueOrNull(point.heldOutLoss)}});
    }
    report.set("curve", std::move(curve));
}

void printResult(const Distillation &result, const std::string &path, bool isWritten)
{
    if (result.curve.empty()) {
        printLine(fmt::format("{} is not written: {}", path, countProblems(result.report.diagnostics)));
        return;
    }
    const auto rowOf = [](const std::string &when, const Measurement &measurement) {
        return std::vector{when,
                           fmt::format("loss {:.4g}, {}", measurement.loss, measurement.agreement.figures())};
    };
    printLine(fmt::format("trained on {}, measured on {}", counted(result.trainingSamples, "sample"),
                          result.heldOutSamples.empty()
                              ? "the same"
                              : fmt::format("{} held out", result.heldOutSamples.size())));
    printTable({rowOf("before", result.before), rowOf("after", result.best)});
    printLine(isWritten ? fmt::format("wrote {}: the best weights, of step {} of {}", path, result.best.step,
                                      result.curve.back().step)
                        : path + " is not written");
}

Status run(const Arguments &arguments, const Context &context)
{
    const Training training = trainingFrom(arguments);
    if (!arguments.has("--teacher") && !arguments.has("--input"))
        throw Error("give a --teacher, or an --input that holds its labels as 'target'");
    const Trial trial = trialFrom(arguments, context);
    OutputRequest output{arguments.text("--output"), arguments.has("--force")};
    Distillation result = [&] {
        ProgressBar labelling("labelling");
        std::optional<ProgressBar> bar;
        const auto show = [&](const CurvePoint &point) {
            if (point.loss)
                bar->update(point.step, training.steps,
                            fmt::format("of the steps, loss {:.4g}", *point.loss));
            else
                bar.emplace("training");
        };
        return distill(trial, training, output, show, runContext(arguments, context, labelling));
    }();

    const bool isWritten = result.weights && (result.end == End::Finished || result.best.step > 0);
    if (isWritten) {
        if (result.end != End::Finished)
            output = besideOutput(output.path, result.best.step);
        std::ranges::copy(save(result.weights, output, result.report.files, {}),
                          std::back_inserter(result.report.diagnostics));
    }
    Value report = reportOn(trial, result.report);
    report.set("output", output.path);
    report.set("written", isWritten);
    addResult(report, result);
    if (arguments.json())
        printJson(report);
    else
        printResult(result, output.path, isWritten);
    if (result.end == End::Cancelled)
        throw Cancelled();
    return isWritten && result.end == End::Finished ? Status::Yes : Status::No;
}

} // namespace

Command distillCommand()
{
    using enum Parameter::Count;
    return {
        "distill", "Train a student on a teacher's outputs, and write its weights",
        withStudentParameters({
            {"-o,--output", "OUT", "The student's weights; the extension picks the format", Required},
            {"--force", "", "Replace OUT if it exists"},
            {"--steps", "N", "Steps of AdamW (default 500)"},
            {"--lr", "X", "The learning rate (default 1e-4)"},
            {"--weight-decay", "X", "AdamW's weight decay (default 0.01)"},
            {"--loss", "LOSS", "mse (the default) or kl"},
            {"--temperature", "T", "For kl (default 1)"},
            {"--held-out", "SHARE", "The share of the samples that measures and never trains (default 0.1)"},
            {"--freeze", "PATTERN", "Tensors that stay as they are, such as 'blocks.0.<rest...>'", Any},
        }),
        run};
}

} // namespace tensorgraft::cli
