#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "core/base/shell.h"
#include "core/base/text.h"
#include "core/engine/staging.h"
#include "core/formats/output_file.h"
#include "core/io/file.h"
#include "core/match/match.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

MatchOptions::Values valuesFrom(const Arguments &arguments)
{
    const std::string when = arguments.text("--values", "auto");
    if (when != "auto" && when != "always" && when != "never")
        throw Error(fmt::format("--values takes auto, always or never, not '{}'", when));
    using enum MatchOptions::Values;
    return when == "auto" ? Detect : when == "always" ? Always : Never;
}

void checkOutput(const std::string &path, const Arguments &arguments)
{
    if (path.empty() || std::filesystem::path(path).filename().empty() || std::filesystem::is_directory(path))
        throw FileError(path, "a recipe needs the name of a file");
    const auto existing = FileStamp::of(path);
    for (const char *input : {"SOURCE", "TARGET"}) {
        if (const auto stamp = FileStamp::of(arguments.text(input));
            existing && stamp && stamp->isSameFile(*existing))
            throw FileError(path, "is one of the checkpoints to match");
    }
    if (existing && !arguments.has("--force"))
        throw FileError(path, "exists; --force replaces it");
}

void writeRecipe(const std::string &path, const std::string &text, bool replace)
{
    const Staging staging(path, std::ssize(text));
    const std::string name = std::filesystem::path(path).filename();
    OutputFile file(staging.pathOf(name), path, {});
    file.write(0, text);
    file.sync();
    staging.publishFile(name, replace);
}

Value reportOf(const MatchResult &result, const Rooted &source, const Rooted &target, const std::string &path)
{
    Value::List links;
    for (std::size_t rule = 0; rule < result.suggestions.size(); ++rule) {
        for (const FoundLink &link : result.suggestions[rule].links)
            links.emplace_back(Value::Map{{"from", Value::listOf(link.from)},
                                          {"to", link.to},
                                          {"confidence", link.sure ? "sure" : "doubtful"},
                                          {"reason", link.reason},
                                          {"rule", rule}});
    }
    Value::List mismatches;
    for (const Mismatch &mismatch : result.mismatches)
        mismatches.emplace_back(Value::Map{{"cause", mismatch.cause},
                                           {"from", Value::listOf(mismatch.sourceKeys)},
                                           {"to", Value::listOf(mismatch.targetKeys)}});
    Value report = Value::Map{{"output", path},
                              {"root", source.root()},
                              {"other_roots", Value::listOf(source.otherRoots())},
                              {"target_root", target.root()},
                              {"rules", result.suggestions.size()},
                              {"missing", Value::listOf(result.missing)},
                              {"unused", Value::listOf(result.unused)},
                              {"mismatches", std::move(mismatches)}};
    report.set("links", std::move(links));
    return report;
}

void printOutcome(const MatchResult &result, const Rooted &source, const Rooted &target,
                  const std::string &path)
{
    constexpr std::size_t mostShown = 40;
    std::size_t sure = 0;
    std::size_t doubtful = 0;
    std::size_t shown = 0;
    for (const Suggestion &suggestion : result.suggestions) {
        (suggestion.sure ? sure : doubtful) += suggestion.links.size();
        const Rule &rule = suggestion.rule;
        if (!suggestion.sure && !suggestion.links.empty() && shown++ < mostShown)
            printLine(fmt::format("doubtful: {} -> {}: {}", listSome(rule.from),
                                  listSome(rule.to.empty() ? rule.from : rule.to), suggestion.reason));
    }
    if (shown > mostShown)
        printLine(
            fmt::format("doubtful: {} more rules, each with a comment in the recipe", shown - mostShown));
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
    printMessage("next", shellCommand({"tensorgraft", "convert", source.checkpoint()->path(), "--recipe",
                                       path, "--target", target.checkpoint()->path(), "-o", "OUT"}));
}

Rooted rootedAt(const CheckpointPtr &checkpoint, const std::string &root)
{
    Rooted rooted(checkpoint, wantedRoots(root));
    if (std::ranges::none_of(rooted.items(), &Item::isTensor))
        throw FileError(checkpoint->path(), "holds no tensors to match");
    return rooted;
}

Status run(const Arguments &arguments, const Context &context)
{
    const MatchOptions options{.values = valuesFrom(arguments)};
    const std::string path = arguments.text("--output");
    checkOutput(path, arguments);
    if (arguments.text("TARGET").empty())
        throw Error("TARGET is empty");
    const PlanRequest request =
        planRequestFrom(arguments, {arguments.text("SOURCE")}, arguments.text("TARGET"), context);
    const Rooted source = rootedAt(request.sources.front().checkpoint, request.sourceRoot);
    const Rooted target = rootedAt(request.target, request.targetRoot);

    const MatchResult result = match(source, target, options, context);
    writeRecipe(path, formatMatch(result, source, target), arguments.has("--force"));
    if (arguments.json())
        printJson(reportOf(result, source, target, path));
    else
        printOutcome(result, source, target, path);
    return result.isCertain() ? Status::Yes : Status::No;
}

} // namespace

Command matchCommand()
{
    using enum Parameter::Count;
    return {
        "match",
        "Find the recipe that fills a target from a source",
        {
            {"SOURCE", "", "A checkpoint with trained weights", Required},
            {"TARGET", "", "A checkpoint of the model to fill, or the JSON of inspect", Required},
            {"-o,--output", "RECIPE", "Where to write the recipe", Required},
            {"--root", "P", "The source's subtree that holds the weights; / is the whole file"},
            {"--target-root", "P", "The same for the target"},
            {"--values", "WHEN", "Learn from a target that holds the same weights: auto, always or never"},
            {"--force", "", "Replace RECIPE if it exists"},
        },
        run};
}

} // namespace tensorgraft::cli
