#include "core/plan/reversal.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// Other params would undo something that was never done.
void adoptParams(const Stamp &stamp, ForwardRun &run, Diagnostics &diagnostics)
{
    for (const Field &given : run.params) {
        const auto stamped = std::ranges::find(stamp.params, given.name, &Field::name);
        const auto declared = std::ranges::find(run.recipe.params, given.name, &Setting::name);
        const Value used = stamped != stamp.params.end()         ? stamped->value
                           : declared != run.recipe.params.end() ? declared->value
                                                                 : Value();
        const bool isKnown = stamped != stamp.params.end() || used.isNumber() || used.isBool();
        if (isKnown && used != given.value)
            diagnostics.push_back({Severity::Problem, "irreversible",
                                   fmt::format("the source was made with {} = {}, not {}", given.name,
                                               describe(used), describe(given.value))});
    }
    run.params.insert(run.params.begin(), stamp.params.begin(), stamp.params.end());
}

/// Another recipe may well make what this one would. Another version of this one more likely differs.
Diagnostic aboutForeignStamp(const Stamp &stamp, const Recipe &recipe)
{
    if (stamp.recipeName != stampedName(recipe))
        return {Severity::Warning, "unconfirmed",
                fmt::format("the source was made by another recipe, '{}'", stamp.recipeName)};
    return {
        Severity::Problem, "ambiguous",
        fmt::format("the source was made by another recipe, or another version of this one; use that, or if "
                    "this one does the same, add `former_hashes: [{}]` to it",
                    stamp.recipeHash)};
}

} // namespace

Mapping mapReverse(const PlanRequest &request, const Rooted &converted, const Rooted *original,
                   const Value &config, const Context &context)
{
    const std::optional<Stamp> stamp = readStamp(converted.checkpoint()->contents().metadata);
    const bool isStamped = stamp && stamp->isOf(request.recipe);
    ForwardRun run{request.recipe,
                   request.params,
                   config,
                   isStamped && !stamp->hadTarget ? nullptr : &converted,
                   isStamped ? &*stamp : nullptr,
                   context,
                   original != nullptr};
    Diagnostics diagnostics;
    if (isStamped)
        adoptParams(*stamp, run, diagnostics);
    else if (stamp)
        diagnostics.push_back(aboutForeignStamp(*stamp, request.recipe));

    Mapping mapping = original ? unwind(run, converted, *original) : mirror(run, converted);
    std::ranges::move(diagnostics, std::back_inserter(mapping.diagnostics));
    return mapping;
}

} // namespace tensorgraft
