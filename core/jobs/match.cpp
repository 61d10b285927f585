#include "core/jobs/match.h"

#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/jobs/policy.h"
#include "core/jobs/save.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

Rooted rootedAt(const CheckpointPtr &checkpoint, const std::vector<std::string> &roots, Log &log)
{
    Rooted rooted(checkpoint, roots);
    if (std::ranges::none_of(rooted.items(), &Item::isTensor))
        throw FileError(checkpoint->path(), "holds no tensors to match");
    log.add(findingsIn(rooted));

    std::vector<std::string> outside;
    for (const Item *item : rooted.isDetected() ? weightsOutside(rooted) : std::vector<const Item *>())
        outside.push_back(item->key);
    if (!outside.empty()) {
        log.add({{Diagnostic::Severity::Problem, "outside_root",
                  fmt::format(
                      "{} has weights beside the root '{}' that was detected: {}; name a root, which is / "
                      "for the whole file",
                      checkpoint->path(), rooted.root(), listSome(outside))}});
    }
    return rooted;
}

} // namespace

MatchRequest matchRequestFrom(const Options &options, PlanRequest files)
{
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
    for (std::size_t rule = 0; rule < found.suggestions.size(); ++rule) {
        for (const FoundLink &link : found.suggestions[rule].links)
            links.emplace_back(Value::Map{{"from", Value::listOf(link.from)},
                                          {"to", link.to},
                                          {"confidence", link.sure ? "sure" : "doubtful"},
                                          {"reason", link.reason},
                                          {"rule", rule}});
    }
    Value::List mismatches;
    for (const Mismatch &mismatch : found.mismatches)
        mismatches.emplace_back(Value::Map{{"cause", mismatch.cause},
                                           {"from", Value::listOf(mismatch.sourceKeys)},
                                           {"to", Value::listOf(mismatch.targetKeys)}});
    Value report = Value::Map{{"output", output},
                              {"written", isWritten},
                              {"root", source.root()},
                              {"other_roots", Value::listOf(source.otherRoots())},
                              {"target_root", target.root()},
                              {"rules", found.suggestions.size()},
                              {"missing", Value::listOf(found.missing)},
                              {"unused", Value::listOf(found.unused)},
                              {"mismatches", std::move(mismatches)}};
    addDiagnostics(report, diagnostics);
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
    outcome.found = match(outcome.source, outcome.target, request.options, log.context());
    if (!request.output.empty() && !log.hasProblems()) {
        saveFile(request.output, formatMatch(outcome.found, outcome.source, outcome.target), request.force,
                 inputs);
        outcome.isWritten = true;
    }
    outcome.diagnostics = log.diagnostics();
    return outcome;
}

} // namespace tensorgraft::jobs
