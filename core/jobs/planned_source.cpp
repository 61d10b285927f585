#include "core/jobs/planned_source.h"

#include "core/engine/conversion.h"
#include "core/engine/output_tree.h"
#include "core/io/folder.h"
#include "core/jobs/inputs.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {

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

PlanSource mappedOnto(const PlanSource &source, const Recipe &recipe, const PlanSource &model,
                      const Context &context)
{
    PlanRequest request{.recipe = recipe, .sources = {{source.checkpoint, {}, source.config}}};
    request.setTarget(model);
    PlanSource mapped = sourceFrom(makePlan(request, context), model, source.checkpoint->path(), "--map");
    mapped.prefix = source.prefix;
    return mapped;
}

std::pair<std::string, std::string> parseMap(const std::string &text)
{
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == text.size())
        throw Error(fmt::format("--map takes MODEL=RECIPE, not '{}'", text));
    return {text.substr(0, equals), text.substr(equals + 1)};
}

} // namespace tensorgraft::jobs
