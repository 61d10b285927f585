#include "core/jobs/match.h"

#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/plain_match.h"
#include "core/jobs/policy.h"
#include "core/jobs/save.h"
#include "core/plan/losses.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

Rooted rootedAt(const CheckpointPtr &checkpoint, const std::vector<std::string> &roots, Log &log)
{
    Rooted rooted(checkpoint, roots);
    log.add(problemsOfMatching(rooted));
    return rooted;
}

/// As an entry of a rule's `ops`.
Value reportOf(const OpStep &op)
{
    Value entry = Value::Map{{op.name, op.arguments}};
    if (!op.when.empty())
        entry.set("when", op.when);
    return entry;
}

Value reportOf(const Alternative &other)
{
    Value report = Value::Map{{"kind", kindName(other.kind)}};
    if (other.kind == Alternative::Kind::Keys) {
        report.set("from", Value::listOf(other.from));
        report.set("to", Value::listOf(other.to));
    }
    if (other.kind == Alternative::Kind::PartOrder)
        report.set("order", Value::listOf(other.order));
    Value::List ops;
    for (const OpStep &op : other.ops)
        ops.push_back(reportOf(op));
    report.set("ops", std::move(ops));
    if (!other.headSizes.empty())
        report.set("head_sizes", Value::listOf(other.headSizes));
    return report;
}

Value reportOf(const FoundLink &link, std::size_t rule)
{
    Value::List doubts;
    for (const Doubt &doubt : link.method->doubts) {
        Value::List alternatives;
        for (const Alternative &other : doubt.alternatives)
            alternatives.push_back(reportOf(other));
        doubts.emplace_back(Value::Map{{"kind", kindName(doubt.kind)}, {"text", doubt.text}})
            .set("alternatives", std::move(alternatives));
    }
    const Evidence &evidence = link.method->evidence;
    Value report = Value::Map{{"from", Value::listOf(link.from)},
                              {"to", link.to},
                              {"confidence", link.isSure() ? "sure" : "doubtful"},
                              {"evidence", evidence.kind == Evidence::Kind::Run ? "run"
                                           : evidence.isFromValues()            ? "values"
                                                                                : "names"},
                              {"reason", link.method->reason()},
                              {"doubts", Value()},
                              {"rule", rule}};
    report.set("doubts", std::move(doubts));
    return report;
}

} // namespace

Diagnostics problemsOfMatching(const Rooted &side)
{
    if (std::ranges::none_of(side.items(), &Item::isTensor))
        throw FileError(side.checkpoint()->path(), "holds no tensors to match");
    Diagnostics found = findingsIn(side);
    reportWeightsOutside(side, "name a root, which is / for the whole file", found);
    return found;
}

Diagnostics problemsOf(const MatchResult &found)
{
    Diagnostics problems = found.obstacles;
    if (const auto doubtful =
            std::ssize(found.suggestions) - std::ranges::count_if(found.suggestions, &Suggestion::isSure))
        problems.push_back({Diagnostic::Severity::Problem, "doubt",
                            fmt::format("the recipe has {} in doubt; check each, then remove its `doubt`",
                                        counted(doubtful, "rule"))});
    if (!found.unfilled.empty())
        problems.push_back(
            {Diagnostic::Severity::Problem, "unfilled",
             fmt::format("nothing fills {} of the target: {}", counted(std::ssize(found.unfilled), "tensor"),
                         listSome(found.unfilled))});
    return problems;
}

MatchRequest matchRequestFrom(const Options &options, PlanRequest files)
{
    if (files.sources.size() > 1)
        throw Error("match takes one whole model; join the ranks with convert first");
    const std::string when = options.text("--values", "auto");
    if (when != "auto" && when != "always" && when != "never")
        throw Error(fmt::format("--values takes auto, always or never, not '{}'", when));
    using enum MatchOptions::Values;
    return {std::move(files),
            {.values = when == "auto"     ? Detect
                       : when == "always" ? Always
                                          : Never},
            options.text("--output"),
            options.has("--force")};
}

Value MatchOutcome::json() const
{
    Value::List links;
    Value::List doubts;
    for (std::size_t rule = 0; rule < found.suggestions.size(); ++rule) {
        for (const FoundLink &link : found.suggestions[rule].links)
            links.push_back(reportOf(link, rule));
        for (const Doubt &doubt : found.suggestions[rule].doubts)
            doubts.emplace_back(
                Value::Map{{"rule", rule}, {"kind", kindName(doubt.kind)}, {"text", doubt.text}});
    }
    Value::List mismatches;
    for (const Mismatch &mismatch : found.mismatches)
        mismatches.emplace_back(Value::Map{{"cause", mismatch.cause},
                                           {"from", Value::listOf(mismatch.sourceKeys)},
                                           {"to", Value::listOf(mismatch.targetKeys)}});
    Value report = Value::Map{{"output", output},
                              {"written", isWritten},
                              {"proved", false},
                              {"root", source.root()},
                              {"other_roots", Value::listOf(source.otherRoots())},
                              {"target_root", target.root()},
                              {"rules", found.suggestions.size()},
                              {"missing", Value::listOf(found.missing)},
                              {"unused", Value::listOf(found.unused)},
                              {"mismatches", std::move(mismatches)}};
    addDiagnostics(report, diagnostics);
    report.set("doubts", std::move(doubts));
    report.set("links", std::move(links));
    return report;
}

MatchOutcome run(const MatchRequest &request, const Context &context)
{
    const PlanRequest &files = request.files;
    const InputFiles inputs = inputFilesOf(files);
    if (!request.output.empty())
        guardFile(request.output, request.force, inputs);

    Log log(Policy(files), context, Log::OnProblem::Continue);
    MatchOutcome outcome{{},
                         rootedAt(files.sources.front().checkpoint,
                                  wantedRoots(files.sourceRoot, files.recipe.sourceRoots), log),
                         rootedAt(files.target, wantedRoots(files.targetRoot, files.recipe.targetRoots), log),
                         request.output};
    log.add(undecodableWeights(outcome.source, outcome.target));
    outcome.found = matchWholeWeights(outcome.source, outcome.target, request.options, log.context());
    if (!request.output.empty() && !log.hasProblems()) {
        const std::string text = formatMatch(outcome.found, outcome.source, outcome.target, context);
        if (request.beforeWriting)
            request.beforeWriting();
        saveFile(request.output, text, request.force, inputs);
        outcome.isWritten = true;
    }
    log.add(problemsOf(outcome.found));
    outcome.diagnostics = log.diagnostics();
    return outcome;
}

} // namespace tensorgraft::jobs
