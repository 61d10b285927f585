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

void printDivergences(const Divergences &divergences)
{
    constexpr std::size_t mostShown = 8;
    for (std::size_t at = 0; at < std::min(mostShown, divergences.size()); ++at) {
        const Divergence &divergence = divergences[at];
        printLine((at == 0 ? "first, " : "then, ") + divergence.describe());
        for (std::size_t i = 0; i < divergence.suspects.size(); ++i)
            printLine("  suspect: " + divergence.suspects[i] +
                      (i < divergence.rules.size() ? " <- " + divergence.rules[i] : ""));
    }
    if (divergences.size() > mostShown)
        printLine(fmt::format("and {} more, which --json lists", divergences.size() - mostShown));
}

Status run(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const jobs::VerifyResult result = jobs::run(jobs::verifyRequestFrom(arguments, context),
                                                ProgressBar("running").following(context, "of the work"));
    return show(result, arguments, [&] {
        if (result.agreement.outputs.empty() && hasProblems(result.diagnostics))
            printLine("nothing was compared: " + countProblems(result.diagnostics));
        else if (hasProblems(result.diagnostics))
            printLine("nothing is proved: " + countProblems(result.diagnostics));
        else
            printVerdict(result.agreement, result.samples, result.tolerance);
        printDivergences(result.divergences);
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
                {"--time-limit", "SECONDS", "When the search for where they differ gives up (default 600)"},
            }),
            run};
}

} // namespace tensorgraft::cli
