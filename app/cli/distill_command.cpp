#include "app/cli/run_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/device.h"
#include "core/jobs/distill.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

void printResult(const jobs::DistillResult &outcome)
{
    const Distillation &result = outcome.distillation;
    const std::string &path = outcome.output;
    if (result.curve.empty()) {
        printLine(fmt::format("{} is not written: {}", path, countProblems(outcome.diagnostics)));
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
    printLine(outcome.isWritten ? fmt::format("wrote {}: the best weights, of step {} of {}", path,
                                              result.best.step, result.curve.back().step)
                                : path + " is not written");
}

Status run(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    jobs::DistillRequest request = jobs::distillRequestFrom(arguments, context);
    const jobs::DistillResult result = [&] {
        std::optional<ProgressBar> bar;
        request.onStep = [&](const CurvePoint &point) {
            if (point.loss)
                bar->update(point.step, request.training.steps,
                            fmt::format("of the steps, loss {:.4g}", *point.loss));
            else
                bar.emplace("training");
        };
        return jobs::run(request, ProgressBar("labelling").following(context, "of the samples"));
    }();
    const Status status = show(result, arguments, [&] { printResult(result); });
    if (result.distillation.end == Distillation::End::Cancelled)
        throw Cancelled();
    return status;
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
