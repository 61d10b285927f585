#include "core/jobs/planned_source.h"

#include "core/engine/conversion.h"
#include "core/engine/output_tree.h"
#include "core/io/folder.h"
#include "core/jobs/inputs.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

std::pair<std::string, std::string> parseMap(const std::string &text)
{
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == text.size())
        throw Error(fmt::format("--map takes MODEL=RECIPE, not '{}'", text));
    return {text.substr(0, equals), text.substr(equals + 1)};
}

} // namespace

PlanSource sourceFrom(const Plan &plan, const PlanSource &described, const std::string &path,
                      const std::string &option, Diagnostics found)
{
    if (!plan.composites.empty())
        throw FileError(path, option + " cannot hand on weights that are stored in parts; convert it first");
    std::ranges::move(findingsFor(plan), std::back_inserter(found));
    std::ranges::copy(plan.diagnostics, std::back_inserter(found));
    Contents contents = assembleOutput(plan, false, found);
    const Checkpoint &first = *described.checkpoint;
    contents.metadata = first.contents().metadata;
    contents.orderHasMeaning = first.contents().orderHasMeaning;
    for (const Diagnostic &diagnostic : found) {
        // Its keys and lines are not those of the job's own recipe.
        if (diagnostic.severity != Diagnostic::Severity::Note)
            contents.findings.push_back(
                {{diagnostic.severity, diagnostic.kind, option + ": " + diagnostic.message}});
    }
    // So that the whole knows its inputs.
    for (const FileStamp &file : filesReadFor(plan.inputs)) {
        first.folder()->openTrusted(file.path);
        file.requireUnchanged();
    }
    auto whole = std::make_shared<Checkpoint>(std::move(contents), path, first.folder());
    whole->setModel(std::make_shared<Model>(Model{modelOf(first).folder}));
    return {std::move(whole), {}, described.config};
}

void applyMaps(const Options &options, std::vector<PlanSource> &sources,
               const std::function<std::optional<std::size_t>(const std::string &name)> &find,
               const Context &context)
{
    std::map<std::size_t, std::string> recipes;
    for (const std::string &text : options.all("--map")) {
        const auto [name, recipe] = parseMap(text);
        const std::optional<std::size_t> source = find(name);
        if (!source)
            throw Error(fmt::format("--map: {} is not among the models", name));
        if (!recipes.emplace(*source, recipe).second)
            throw Error(fmt::format("--map: {} has two recipes", name));
    }
    std::size_t plain = 0;
    while (recipes.contains(plain))
        ++plain;
    if (!recipes.empty() && plain == sources.size())
        throw Error("--map: one model must stay as it is, and the others are mapped onto it");
    for (const auto &[at, recipe] : recipes) {
        const PlanSource source = sources[at];
        PlanRequest request{.recipe = loadRecipe(recipe),
                            .sources = {{source.checkpoint, {}, source.config}}};
        request.setTarget(sources[plain]);
        sources[at] =
            sourceFrom(makePlan(request, context), sources[plain], source.checkpoint->path(), "--map");
        sources[at].prefix = source.prefix;
    }
}

std::vector<std::string> recipesOfMaps(const Options &options)
{
    std::vector<std::string> recipes;
    for (const std::string &text : options.all("--map"))
        recipes.push_back(parseMap(text).second);
    return recipes;
}

} // namespace tensorgraft::jobs
