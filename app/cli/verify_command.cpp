#include "app/cli/run_options.h"
#include "core/base/text.h"
#include "core/run/verify.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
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

void printVerdict(const Agreement &agreement, std::int64_t samples, const Tolerance &tolerance)
{
    std::vector<std::vector<std::string>> rows;
    rows.reserve(agreement.outputs.size());
    for (const OutputPair &pair : agreement.outputs)
        rows.push_back({pair.name(), std::string(statusName(pair.status)), Agreement{{pair}}.figures()});
    if (rows.size() > 1)
        printTable(rows);
    printLine(fmt::format("the outputs {} on {}: {} (atol {:g}{})", agreement.holds() ? "agree" : "differ",
                          counted(samples, "sample"), agreement.figures(), tolerance.atol,
                          tolerance.rtol > 0 ? fmt::format(", rtol {:g}", tolerance.rtol) : ""));
}

Status run(const Arguments &arguments, const Context &context)
{
    const Tolerance tolerance{arguments.amount("--atol", defaultOutputTolerance.atol),
                              arguments.amount("--rtol", defaultOutputTolerance.rtol)};
    if (!arguments.has("--teacher") && !arguments.has("--expect"))
        throw Error("give a --teacher to compare with, or its stored outputs with --expect");
    const Trial trial = trialFrom(arguments, context);
    const Verification result = [&] {
        ProgressBar bar("running");
        return verify(trial, tolerance, runContext(arguments, context, bar));
    }();

    Value report = reportOn(trial, result.report);
    report.set("agree", result.agreement.holds());
    addFigures(report, result.agreement);
    report.set("atol", tolerance.atol);
    report.set("rtol", tolerance.rtol);
    report.set("outputs", outputsOf(result.agreement));
    if (arguments.json())
        printJson(report);
    else if (hasProblems(result.report.diagnostics))
        printLine("nothing was compared: " + countProblems(result.report.diagnostics));
    else
        printVerdict(result.agreement, trial.samples.count, tolerance);
    return result.agreement.holds() ? Status::Yes : Status::No;
}

} // namespace

Command verifyCommand()
{
    return {"verify", "Run a teacher and a student on the same inputs, and compare their outputs",
            withStudentParameters({
                {"--expect", "FILE",
                 "Stored outputs, in place of a teacher; also the inputs, unless they are given"},
                {"--atol", "X", "The largest error that still agrees (default 1e-4)"},
                {"--rtol", "X", "Allow this share of the teacher's value on top (default 0)"},
            }),
            run};
}

} // namespace tensorgraft::cli
