#include "core/jobs/inputs.h"

#include "core/io/file.h"
#include "core/jobs/held.h"
#include "core/jobs/planned_source.h"
#include "core/jobs/ranks.h"
#include "core/jobs/shortcuts.h"
#include "core/model/model.h"
#include "core/recipe/parse_setting.h"
#include "core/recipe/pattern.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft::jobs {
namespace {

PlanSource openNamed(const std::string &text, const Context &context, const std::string &variant)
{
    // Lightning names its files `epoch=3.ckpt`, so a path that exists is never split.
    const std::size_t equals = text.find('=');
    const bool named = equals != std::string::npos && !FileStamp::of(text) &&
                       isIdentifier("_" + text.substr(0, equals)) && FileStamp::of(text.substr(equals + 1));
    PlanSource source = open(named ? text.substr(equals + 1) : text, context, variant);
    source.prefix = named ? text.substr(0, equals) : "";
    return source;
}

} // namespace

PlanSource open(const std::string &path, const Context &context, const std::string &variant)
{
    if (const PlanSource *held = HeldScope::find(path))
        return *held;
    std::vector<Finding> told;
    Context opening = context;
    opening.onDiagnostic = [&](const Diagnostic &diagnostic) { told.push_back({diagnostic}); };
    PlanSource source = openSource(path, opening, variant);
    if (!told.empty()) {
        Contents contents = source.checkpoint->contents();
        std::ranges::move(told, std::back_inserter(contents.findings));
        auto whole = std::make_shared<Checkpoint>(std::move(contents), path, source.checkpoint->folder());
        whole->setModel(source.checkpoint->model());
        source.checkpoint = std::move(whole);
    }
    return source;
}

void requireVariant(const std::string &variant, const std::vector<CheckpointPtr> &inputs)
{
    const auto hasIt = [&](const CheckpointPtr &input) { return modelOf(*input).folder.hasVariant(variant); };
    if (!variant.empty() && std::ranges::none_of(inputs, hasIt))
        throw FileError(
            inputs.front()->path(),
            fmt::format(
                "it has no variant '{0}' of its weights, which would be named like model.{0}.safetensors",
                variant));
}

PlanRequest planRequestFrom(const Options &options, std::vector<PlanSource> sources,
                            const std::optional<PlanSource> &target)
{
    if (options.has("--target-root") && !target)
        throw Error("--target-root needs a --target");
    if (options.has("--set") && !options.has("--recipe"))
        throw Error("--set sets a param of a recipe, and there is no --recipe");
    if (options.has("--reverse") && !options.has("--recipe"))
        throw Error("--reverse undoes a recipe, and there is no --recipe");

    PlanRequest request{.sources = std::move(sources),
                        .sourceRoot = options.text("--root"),
                        .targetRoot = options.text("--target-root"),
                        .keepRest = options.has("--keep-rest"),
                        .reverse = options.has("--reverse"),
                        .allow = options.all("--allow")};
    if (options.has("--recipe"))
        request.recipe = loadRecipe(options.text("--recipe"));
    for (const std::string &setting : options.all("--set"))
        request.params.push_back(parseSetting(setting));
    if (options.has("--dtype"))
        request.dtype = parseDType(options.text("--dtype"));
    if (target)
        request.setTarget(*target);
    applyShortcuts(options, request);
    return request;
}

PlanRequest openPlanRequest(const Options &options, std::string_view sources, std::string_view target,
                            const Context &context)
{
    const std::string variant = options.text("--variant");
    std::vector<PlanSource> opened;
    std::vector<CheckpointPtr> inputs;
    const std::vector<std::string> paths = options.all(sources);
    if (options.has("--join") && std::ranges::none_of(paths, namesRanks))
        throw Error("--join needs a source that names its ranks with <r>");
    for (const std::string &path : paths) {
        if (!namesRanks(path))
            opened.push_back(openNamed(path, context, variant));
        else if (options.has("--join"))
            opened.push_back(
                joinRanks(openRanks(path, context), loadRecipe(options.text("--join")), path, context));
        else
            std::ranges::move(openRanks(path, context), std::back_inserter(opened));
    }
    acceptWholeSets(opened);
    std::ranges::transform(opened, std::back_inserter(inputs), &PlanSource::checkpoint);
    applyMaps(
        options, opened,
        [&](const std::string &name) -> std::optional<std::size_t> {
            const auto named = std::ranges::find(opened, name, &PlanSource::prefix);
            return named == opened.end() ? std::nullopt : std::optional(named - opened.begin());
        },
        context);
    std::optional<PlanSource> openedTarget;
    if (options.has(target))
        inputs.push_back(openedTarget.emplace(open(options.text(target), context, variant)).checkpoint);
    requireVariant(variant, inputs);
    return planRequestFrom(options, std::move(opened), openedTarget);
}

Diagnostics findingsIn(const Checkpoint &checkpoint, const std::function<bool(const std::string &)> &isUsed)
{
    Diagnostics diagnostics;
    for (const auto &[diagnostic, keys] : checkpoint.contents().findings) {
        if (keys.empty() || !isUsed || std::ranges::any_of(keys, isUsed))
            diagnostics.emplace_back(diagnostic).message.insert(0, checkpoint.path() + ": ");
    }
    return diagnostics;
}

Diagnostics findingsIn(const Rooted &rooted)
{
    return findingsIn(*rooted.checkpoint(), [prefix = rooted.wholeKey("")](const std::string &key) {
        return key.starts_with(prefix);
    });
}

Diagnostics findingsFor(const Plan &plan)
{
    Diagnostics diagnostics;
    for (const CheckpointPtr &input : plan.inputs) {
        if (input->contents().findings.empty())
            continue;
        const std::unordered_set<std::string_view> dropped(plan.dropped.begin(), plan.dropped.end());
        const std::string prefix = plan.source.wholeKey("");
        const auto isUsed = [&](const std::string &key) {
            // Several sources have other keys in the plan than in their files.
            if (input != plan.source.checkpoint())
                return true;
            return key.starts_with(prefix) ? !dropped.contains(std::string_view(key).substr(prefix.size()))
                                           : plan.output.keepRest;
        };
        std::ranges::move(findingsIn(*input, isUsed), std::back_inserter(diagnostics));
    }
    return diagnostics;
}

} // namespace tensorgraft::jobs
