#include "core/jobs/port.h"

#include "core/base/diagnostic_report.h"

namespace tensorgraft::jobs {
namespace {

/// Without a word of either root: the recipe names those that the user did.
PlanRequest planRequestFor(const PortRequest &request, const Rooted &source, const Rooted &target,
                           const std::string &recipe)
{
    const std::string &path = request.proof.output;
    return {.recipe = parseRecipe(recipe, path.empty() ? "the recipe" : path),
            .sources = {{source.checkpoint()}},
            .target = target.checkpoint(),
            .dtype = request.dtype,
            .allow = request.proof.allow};
}

} // namespace

PortRequest portRequestFrom(const Options &options)
{
    return {proveRequestFrom(options, "--save-recipe"), outputRequestFrom(options),
            options.has("--dtype") ? std::optional(parseDType(options.text("--dtype"))) : std::nullopt};
}

Value PortResult::json() const
{
    Value report = proof.json();
    const Value written =
        conversion ? conversion->json() : Value(Value::Map{{"written", false}, {"files", Value::List()}});
    for (const char *name : {"format", "written", "files", "bytes", "folder", "folder_files"})
        report.set(name, written.find(name) ? written.at(name) : Value());
    report.set("output", output);
    report.set("recipe", proof.isWritten ? Value(proof.output) : Value());
    addDiagnostics(report, diagnostics);
    return report;
}

PortResult run(const PortRequest &request, const Context &context)
{
    checkOutputEarly(request.output, request.proof.output);
    PortResult result{{}, run(request.proof, context), std::nullopt, request.output.path};
    const ProveOutcome &proof = result.proof;
    result.diagnostics = proof.diagnostics;
    if (!proof.ok())
        return result;

    const auto planned = std::make_shared<const PlanResult>(
        run(planRequestFor(request, proof.source, proof.target, proof.recipe), context));
    if (request.beforeWriting)
        request.beforeWriting();
    result.conversion =
        run(ConvertRequest{.planned = planned, .output = request.output, .alsoRead = proof.inputs}, context);
    result.recipePath = planned->recipePath;
    for (const Diagnostic &found : result.conversion->diagnostics) {
        const bool isKnown = (found.kind == "doubt" && !found.isProblem()) ||
                             std::ranges::count(proof.diagnostics, found.message, &Diagnostic::message) > 0;
        if (!isKnown)
            result.diagnostics.push_back(found);
    }
    std::ranges::stable_sort(result.diagnostics, {}, &Diagnostic::severity);
    return result;
}

} // namespace tensorgraft::jobs
