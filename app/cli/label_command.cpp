#include "app/cli/run_options.h"
#include "core/base/text.h"
#include "core/run/label.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

Status run(const Arguments &arguments, const Context &context)
{
    if (arguments.has("--teacher-output") && !arguments.has("--teacher"))
        throw Error("--teacher-output needs --teacher");
    const Trial trial = trialFrom(arguments, context);
    const OutputRequest output{arguments.text("--output"), arguments.has("--force")};
    const Labelling result = [&] {
        ProgressBar bar("labelling");
        return label(trial, output, runContext(arguments, context, bar));
    }();

    Value report = reportOn(trial, result.report);
    report.set("output", output.path);
    report.set("written", result.batch != nullptr);
    Value::List tensors;
    for (const auto &[key, tensor] : result.batch ? tensorsIn(*result.batch) : KeyedTensors()) {
        tensors.emplace_back(Value::Map{
            {"key", key}, {"dtype", dtypeName(tensor->dtype())}, {"shape", Value::listOf(tensor->shape())}});
    }
    report.set("tensors", std::move(tensors));
    if (arguments.json()) {
        printJson(report);
    } else if (!result.batch) {
        printLine(
            fmt::format("{} is not written: {}", output.path, countProblems(result.report.diagnostics)));
    } else {
        printLine(fmt::format("wrote {}: {}, {}", output.path, counted(trial.samples.count, "sample"),
                              trial.teacher ? "with the teacher's outputs as 'target'"
                                            : "without a teacher, so unchanged"));
    }
    return result.batch ? Status::Yes : Status::No;
}

} // namespace

Command labelCommand()
{
    return {"label", "Store inputs with a teacher's outputs as their targets",
            withTeacherParameters({
                {"-o,--output", "OUT", "Its extension picks the format", Parameter::Count::Required},
                {"--force", "", "Replace OUT if it exists"},
            }),
            run};
}

} // namespace tensorgraft::cli
