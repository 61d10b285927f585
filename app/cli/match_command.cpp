#include "app/cli/command.h"
#include "app/cli/interruption.h"
#include "app/cli/plan_options.h"
#include "app/cli/proof_options.h"
#include "core/base/diagnostic_report.h"
#include "core/base/shell.h"
#include "core/base/text.h"
#include "core/jobs/device.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

void printDoubtful(const Suggestion &suggestion)
{
    const Rule &rule = suggestion.rule;
    const std::string keys = listSome(rule.from);
    const std::string subject = rule.kind == Rule::Kind::Move
                                    ? keys + " -> " + listSome(rule.to.empty() ? rule.from : rule.to)
                                : rule.kind == Rule::Kind::Drop ? "drop " + keys
                                : rule.kind == Rule::Kind::Keep ? "keep " + keys
                                                                : "init " + keys;
    printLine(fmt::format("doubtful: {}: {}", subject, suggestion.reason));
    for (const Doubt &doubt : suggestion.doubts) {
        if (!doubt.alternatives.empty())
            printLine("  or " + doubt.alternatives.front().describe(rule));
    }
}

void printOutcome(const jobs::MatchOutcome &outcome)
{
    const MatchResult &result = outcome.found;
    const Rooted &source = outcome.source;
    const Rooted &target = outcome.target;
    const std::string &path = outcome.output;
    if (!outcome.isWritten) {
        printLine(fmt::format("{} is not written: {}", path, countProblems(outcome.diagnostics)));
        return;
    }
    constexpr std::size_t mostShown = 40;
    std::size_t sure = 0;
    std::size_t doubtful = 0;
    std::size_t shown = 0;
    for (const Suggestion &suggestion : result.suggestions) {
        (suggestion.isSure() ? sure : doubtful) += suggestion.links.size();
        if (!suggestion.isSure() && shown++ < mostShown)
            printDoubtful(suggestion);
    }
    if (shown > mostShown)
        printLine(
            fmt::format("doubtful: {} more rules, each with its doubt in the recipe", shown - mostShown));
    for (const Mismatch &mismatch : result.mismatches)
        printLine(
            fmt::format("mismatch: {} ({})", mismatch.cause,
                        listSome(mismatch.targetKeys.empty() ? mismatch.sourceKeys : mismatch.targetKeys)));
    if (!result.missing.empty())
        printLine("missing: " + listSome(result.missing, 6));
    if (!result.unused.empty())
        printLine("unused: " + listSome(result.unused, 6));
    printLine(fmt::format(
        "wrote {}: {} for {} sure and {} doubtful links; {} missing, {} unused (root: {}; target root: {})",
        path, counted(std::ssize(result.suggestions), "rule"), sure, doubtful, result.missing.size(),
        result.unused.size(), describeRoot(source), describeRoot(target)));
}

void printNext(const jobs::MatchOutcome &outcome, const std::string &variant)
{
    std::vector<std::string> next = {
        "tensorgraft",  "convert",  outcome.source.checkpoint()->path(), "--recipe",
        outcome.output, "--target", outcome.target.checkpoint()->path(), "-o",
        "OUT"};
    if (!variant.empty())
        next.insert(next.end(), {"--variant", variant});
    printMessage("next", shellCommand(next));
}

Status runWithProof(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const jobs::ProveOutcome outcome = jobs::run(jobs::proveRequestFrom(arguments, "--output"),
                                                 ProgressBar("proving").following(context, "of the layers"));
    return show(outcome, arguments, [&] {
        printProof(outcome);
        printOutcome(outcome);
    });
}

Status run(const Arguments &arguments, const Context &context)
{
    if (arguments.has("--prove"))
        return runWithProof(arguments, context);
    jobs::checkWithoutProof(arguments);
    // Freeing a large match takes longer than anyone should wait, and until it writes there is nothing to
    // undo.
    const auto quit = [] {
        printMessage("tensorgraft", "cancelled");
        exitBySignal();
    };
    std::optional<std::stop_callback<std::function<void()>>> quitAtOnce(std::in_place, context.stop, quit);
    jobs::MatchRequest request =
        jobs::matchRequestFrom(arguments, jobs::openPlanRequest(arguments, "SOURCE", "TARGET", context));
    request.beforeWriting = [&] { quitAtOnce.reset(); };
    const jobs::MatchOutcome outcome = jobs::run(request, context);
    quitAtOnce.emplace(context.stop, exitBySignal);
    return show(outcome, arguments, [&] {
        printOutcome(outcome);
        if (outcome.isWritten)
            printNext(outcome, arguments.text("--variant"));
    });
}

} // namespace

Command matchCommand()
{
    using enum Parameter::Count;
    return {
        "match", "Find the recipe that fills a target from a source",
        withProofParameters({
            {"SOURCE", "", "A checkpoint with trained weights; with --prove, or a model", Required},
            {"TARGET", "", "A checkpoint of the model to fill, or the JSON of inspect; likewise", Required},
            {"-o,--output", "RECIPE", "Where to write the recipe", Required},
            {"--root", "P", "The source's subtree that holds the weights; / is the whole file"},
            {"--target-root", "P", "The same for the target"},
            {"--values", "WHEN", "Learn from a target that holds the same weights: auto, always or never"},
            variantParameter(),
            allowParameter(),
            {"--force", "", "Replace RECIPE if it exists"},
            {"--prove", "", "Run both models, repair the mapping until they agree, and prove it"},
        }),
        run};
}

} // namespace tensorgraft::cli
