#include "app/cli/run_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/device.h"
#include "core/jobs/verify.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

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
    jobs::dedicateTo(context.device);
    const jobs::VerifyResult result = jobs::run(jobs::verifyRequestFrom(arguments, context),
                                                ProgressBar("running").following(context, "of the samples"));
    return show(result, arguments, [&] {
        if (result.agreement.outputs.empty() && hasProblems(result.diagnostics))
            printLine("nothing was compared: " + countProblems(result.diagnostics));
        else if (hasProblems(result.diagnostics))
            printLine("nothing is proved: " + countProblems(result.diagnostics));
        else
            printVerdict(result.agreement, result.samples, result.tolerance);
    });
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
